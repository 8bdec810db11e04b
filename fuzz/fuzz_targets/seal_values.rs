//! Vectors and tensors of both schemes, and what a server or a client then does with them.

#![no_main]

use std::sync::LazyLock;

use tenfold_base::{ErrorKind, Result};
use tenfold_seal_format::{Context, Form, Parameters, Reals, Residues, choose_primes};

const DEGREE: usize = 2048;

fn context(plain_modulus: Option<u64>) -> Context {
    let primes = choose_primes(DEGREE, &[17, 18, 19]).unwrap();
    Context::generate(Parameters::new(DEGREE, &primes, plain_modulus).unwrap(), false).unwrap()
}

static CKKS: LazyLock<Context> = LazyLock::new(|| context(None));
static BFV: LazyLock<Residues> = LazyLock::new(|| Residues::new(&context(Some(12289))).unwrap());

fn real(bytes: &[u8], form: Form) -> Result<()> {
    let (loaded, scale) = Reals::read(bytes, form, &CKKS, Some(1e5))?;
    let engine = Reals::new(&CKKS, scale)?;
    for vector in &loaded.vectors {
        _ = (engine.decrypt(vector), vector.multiply(vector), vector.add(&loaded.vectors[0]));
    }
    Ok(())
}

fn exact(bytes: &[u8], form: Form) -> Result<()> {
    for vector in BFV.read(bytes, form)?.vectors {
        _ = (BFV.engine().decrypt(&vector), vector.multiply(&vector));
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let bytes = tenfold_fuzz::expand(input);
    for form in [Form::Vector, Form::Tensor] {
        for error in [real(&bytes, form), exact(&bytes, form)].into_iter().filter_map(Result::err) {
            assert_eq!(error.kind(), ErrorKind::Format, "{error}");
        }
    }
});
