//! Updates whose checksums hold, but which no Tenfold would write.

use tenfold_aggregate::{Aggregator, Encrypt, SharedKey, Terms, Update, Values};
use tenfold_base::container::Kind;
use tenfold_base::proto::{SumSettings, TensorBound, UpdateBlock, UpdateHeader, UpdateTensor};
use tenfold_base::{ErrorKind, Result, files};

type Change = fn(&mut UpdateHeader, &mut UpdateBlock);

fn key() -> Result<SharedKey> {
    let settings =
        SumSettings { clients: 3, min_clients: 1, bits: 16, max_weight: 1, ..Default::default() };
    SharedKey::generate(Terms::new(
        settings,
        vec![TensorBound { pattern: "*".into(), bound: 1.0 }],
    )?)
}

fn altered(key: &SharedKey, change: Change) -> Result<Vec<u8>> {
    let tensor =
        UpdateTensor { shape: vec![50], dtype: "float64".into(), bound: 1.0, ..Default::default() };
    let (tensors, container) = (vec![(tensor, Values::Double(&[0.0; 50]))], "list".into());
    let update = Update {
        tensors,
        container,
        torch: false,
        round: 0,
        client: "a".into(),
        weight: 1,
        clip: false,
    };
    let bytes = key.encrypt(&update)?;
    let (mut header, mut block) =
        files::read_from(&mut &bytes[..], |r| Ok((r.take()?, r.take()?)))?;
    change(&mut header, &mut block);
    files::to_bytes(Kind::Update, |writer| writer.put(&header).and_then(|()| writer.put(&block)))
}

#[test]
fn malformed_updates_are_refused_before_anything_is_allocated_for_them() -> Result<()> {
    let changes: [Change; 17] = [
        |header, _| header.settings = None,
        |header, _| header.key_id.clear(),
        |header, _| header.container = "set".into(),
        |header, _| header.tensors.clear(),
        |header, _| header.tensors.push(header.tensors[0].clone()),
        |header, _| header.tensors[0].shape = vec![u64::MAX, u64::MAX, 0],
        |header, _| header.tensors[0].shape = vec![1 << 32],
        |header, _| header.tensors[0].dtype = "object".into(),
        |header, _| header.tensors[0].bound = f64::NAN,
        |header, _| header.receipts.clear(),
        |header, _| header.receipts.push(header.receipts[0].clone()),
        |header, _| header.seeded = 0,
        |header, _| header.seeded = u32::MAX,
        |header, _| header.refreshes = 1,
        |_, block| block.body.truncate(8),
        |_, block| block.seeds.push(0),
        |_, block| block.masks.push(vec![0; 9]),
    ];
    let key = key()?;
    for (index, change) in changes.into_iter().enumerate() {
        let bytes = altered(&key, change)?;
        let added = files::read_from(&mut &bytes[..], |r| Aggregator::default().read(r)).map(drop);
        let decrypted = files::read_from(&mut &bytes[..], |r| key.decrypt(r)).map(drop);
        assert!(
            [added.err(), decrypted.err()].map(|e| e.map(|e| e.kind()))
                == [Some(ErrorKind::Format); 2],
            "{index}"
        );
    }
    Ok(())
}

#[test]
fn a_wrong_mask_or_an_impossible_value_is_an_error_and_not_a_number() -> Result<()> {
    let key = key()?;
    let decrypt = |change| files::read_from(&mut &altered(&key, change)?[..], |r| key.decrypt(r));
    assert_eq!(decrypt(|_, _| ())?.values, [0.0; 50]);
    assert!(decrypt(|_, block| block.seeds[0] ^= 1).is_err_and(|e| e.kind() == ErrorKind::Format));
    assert!(
        decrypt(|_, block| block.body[32..].fill(0)).is_err_and(|e| e.kind() == ErrorKind::Format)
    );
    Ok(())
}
