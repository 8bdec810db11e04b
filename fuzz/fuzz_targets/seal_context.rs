//! A context that loads must also be written, and load again with the same keys.

#![no_main]

use tenfold_base::ErrorKind;
use tenfold_seal_format::{Context, Reals, Residues, Selection};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match Context::read(&tenfold_fuzz::expand(input)) {
        Ok((context, settings)) => {
            _ = (Residues::new(&context), Reals::new(&context, settings.scale.unwrap_or(1024.0)));
            let bytes = context.write(settings, Selection::ALL).unwrap();
            let (again, same) = Context::read(&bytes).unwrap();
            assert_eq!((again.held(), same), (context.held(), settings));
        }
        Err(error) => {
            assert!(matches!(error.kind(), ErrorKind::Format | ErrorKind::Security), "{error}")
        }
    }
});
