//! Files with valid checksums and content that no Tenfold would write.

#![allow(clippy::unwrap_used)]

use tenfold_base::container::{Kind, Reader};
use tenfold_base::proto::{IntegerDigit, IntegerHeader, TfheWords};
use tenfold_base::{ErrorKind, Result, files};
use tenfold_integer::*;

type Parts = (IntegerHeader, IntegerDigit, TfheWords);

#[test]
fn a_malformed_integer_is_refused() {
    let parameters = find_parameters(Requirements::default(), &CostModel::default()).unwrap();
    let key = ClientKey::generate(parameters).unwrap();
    let one = key.encrypt(&1.into(), &Form::Bool).unwrap();
    let bytes = files::to_bytes(Kind::Integers, |writer| one.write(writer)).unwrap();
    let take = |reader: &mut Reader| Ok((reader.take()?, reader.take()?, reader.take()?));
    let open = |change: fn(&mut Parts)| -> Result<BigInt> {
        let mut parts: Parts = files::read_from(&mut &bytes[..], take)?;
        change(&mut parts);
        let bytes = files::to_bytes(Kind::Integers, |writer| {
            writer.put(&parts.0).and(writer.put(&parts.1)).and(writer.put(&parts.2))
        })?;
        key.decrypt(&files::read_from(&mut &bytes[..], Integer::read)?)
    };
    assert_eq!(open(|_| ()).unwrap(), 1.into());
    assert!(open(|parts| parts.1.offset = 4).is_err_and(|e| e.kind() == ErrorKind::Range));
    let changes: [fn(&mut Parts); 11] = [
        |parts| parts.0.digits = u32::MAX,
        |parts| parts.0.digits = 0,
        |parts| parts.0.form = 99,
        |parts| (parts.0.form, parts.0.moduli) = (3, vec![0]),
        |parts| (parts.0.form, parts.0.low) = (0, vec![2]),
        |parts| parts.1.sign = 2,
        |parts| parts.1.high = 2,
        |parts| parts.1.offset = i32::MIN,
        |parts| parts.2.words.clear(),
        |parts| parts.2.seed.truncate(31),
        |parts| (parts.2.seed, parts.2.words) = (vec![], vec![0; 400]),
    ];
    for (i, change) in changes.into_iter().enumerate() {
        assert!(open(change).is_err_and(|e| e.kind() == ErrorKind::Format), "change {i}");
    }
}
