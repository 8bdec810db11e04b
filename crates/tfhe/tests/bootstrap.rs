#![allow(clippy::panic, clippy::unwrap_used)]

use tenfold_base::container::Kind;
use tenfold_base::{ErrorKind, files, proto, threads};
use tenfold_ring::Backend;
use tenfold_tfhe::*;

fn find(message_bits: u32, additions: u64, failure: f64) -> Parameters {
    let wanted = Requirements { message_bits, additions, failure, ..Requirements::default() };
    find_parameters(wanted, &CostModel::default()).unwrap()
}

/// Holds both variances to 15% of the model's. A key's weight moves them by a few percent, so up to
/// three keys are averaged. Returns the first key's measurement.
fn measured_as_predicted(parameters: Parameters, samples: usize) -> Measurement {
    let noise = parameters.noise();
    let predicted = [noise.bootstrap, noise.total(parameters.requirements().additions)];
    let mut found: Vec<Measurement> = Vec::new();
    while found.len() < 3 {
        let work = || measure(parameters, samples, Backend::current()?);
        found.push(threads::run(|| false, work).unwrap());
        let variances = |m: &Measurement| [m.output_variance, m.total_variance];
        let mean =
            |i: usize| found.iter().map(|m| variances(m)[i]).sum::<f64>() / found.len() as f64;
        if (0..2).all(|i| (mean(i) / predicted[i] - 1.0).abs() < 0.15) {
            return found[0];
        }
    }
    panic!("predicted {predicted:?}, measured {found:?}");
}

#[test]
fn a_loaded_key_applies_any_table_on_every_back_end() {
    let client = ClientKey::generate(find(2, 5, 1e-20)).unwrap();
    let inputs: Vec<_> = (0..8).map(|message| client.encrypt(message).unwrap()).collect();
    // The second table reads all 8 inputs, and needs the offset.
    let cases: [(i64, &[i64]); 2] = [(-1, &[3, 0, 7, 2]), (-4, &[0, 0, 1, 0, 1, 1, 0, 1])];
    let generate = |backend| ServerKey::generate_on(&client, backend).unwrap();
    let mut servers: Vec<_> = Backend::available().into_iter().map(generate).collect();
    let bytes = files::to_bytes(Kind::IntegerServerKey, |w| servers[0].write(w)).unwrap();
    servers.push(files::read_from(&mut &bytes[..], ServerKey::read).unwrap());
    for (server, (first, outputs)) in servers.iter().flat_map(|s| cases.map(|case| (s, case))) {
        let table = Table::new(2, first, outputs).unwrap();
        let lookup = |i: i64| Lookup::of(&inputs[(first + i).rem_euclid(8) as usize], &table);
        let results = server.bootstrap(&(0..outputs.len() as i64).map(lookup).collect::<Vec<_>>());
        let decrypt = |result| i64::from(client.decrypt(result).unwrap());
        assert_eq!(results.unwrap().iter().map(decrypt).collect::<Vec<_>>(), outputs);
    }

    let (server, table) = (&servers[0], &Table::new(2, 0, &[0, 1, 2, 3]).unwrap());
    let sum = |terms| server.bootstrap(&[Lookup { terms, constant: -1, table }]);
    let (one, copy, two) = (&inputs[1], &inputs[1].clone(), &inputs[2]);
    assert_eq!(client.decrypt(&sum(vec![(2, one), (1, two)]).unwrap()[0]).unwrap(), 3);
    assert!(
        sum(vec![(2, one), (1, copy)]).is_err_and(|e| e.kind() == ErrorKind::Depth),
        "its norm is 9"
    );
    assert!(sum(vec![(1, one)]).unwrap() != sum(vec![(1, one)]).unwrap(), "shared noise");
    let foreign = ClientKey::generate(*client.parameters()).unwrap().encrypt(1).unwrap();
    assert!(sum(vec![(1, &foreign)]).is_err_and(|e| e.kind() == ErrorKind::KeyMismatch));
    assert!(client.decrypt(&foreign).is_err_and(|e| e.kind() == ErrorKind::KeyMismatch));
    assert!(Table::new(2, 0, &[0, 1, 2, 3, 4, 5]).is_err_and(|e| e.kind() == ErrorKind::Range));
}

#[test]
fn the_default_parameters_have_the_noise_that_the_model_predicts() {
    let parameters = find_parameters(Requirements::default(), &CostModel::default()).unwrap();
    let found = measured_as_predicted(parameters, 256);
    assert_eq!(found.failures, 0);
}

/// It has a ring of several polynomials and two levels, which the default has not.
#[test]
fn a_weak_set_fails_at_its_predicted_rate() {
    let digits = |base_bits, levels| Decomposition { base_bits, levels };
    let (bootstrap, switch) = (digits(8, 2), digits(2, 5));
    let shape = Shape { lwe_dimension: 600, glwe_dimension: 4, degree: 256, bootstrap, switch };
    let wanted = Requirements { message_bits: 4, additions: 1, failure: 0.5, security: 128 };
    let parameters = Parameters::new(wanted, shape).unwrap();
    let found = measured_as_predicted(parameters, 600);
    let expected = parameters.failure() * found.samples as f64;
    assert!(expected > 75.0, "{expected} failures would be too few to count");
    assert!(
        (found.failures as f64 - expected).abs() < 5.0 * expected.sqrt(),
        "{found:?}, {expected}"
    );
}

#[test]
fn no_neighbour_of_the_answer_is_both_sound_and_faster() {
    let model = CostModel::default();
    for (message_bits, additions) in [(1, 1), (3, 1000), (4, 25), (6, 1 << 20), (8, 1)] {
        let best = find(message_bits, additions, Requirements::default().failure);
        assert!(best.failure() <= 2f64.powi(-128));
        let shape = *best.shape();
        for code in 0..3usize.pow(7) {
            let vary = |value: usize, place| value + code / 3usize.pow(place) % 3 - 1;
            let digits = |digits: Decomposition, place| Decomposition {
                base_bits: vary(digits.base_bits as usize, place) as u32,
                levels: vary(digits.levels, place + 1),
            };
            let other = Shape {
                lwe_dimension: vary(shape.lwe_dimension, 0),
                glwe_dimension: vary(shape.glwe_dimension, 1),
                degree: 1 << vary(shape.degree.ilog2() as usize, 2),
                bootstrap: digits(shape.bootstrap, 3),
                switch: digits(shape.switch, 5),
            };
            let is_sound = Parameters::new(*best.requirements(), other).is_ok();
            assert!(!is_sound || model.seconds(&other) >= model.seconds(&shape), "{other:?}");
        }
    }
}

#[test]
fn a_file_cannot_name_parameters_that_are_weak_or_huge() {
    let client = ClientKey::generate(find(2, 5, 1e-20)).unwrap();
    let bytes = files::to_bytes(Kind::IntegerClientKey, |writer| client.write(writer)).unwrap();
    let parts = |r: &mut tenfold_base::container::Reader| Ok((r.take()?, r.take()?));
    let (header, secret): (proto::TfheKey, proto::SecretKey) =
        files::read_from(&mut &bytes[..], parts).unwrap();
    let load = |change: fn(&mut proto::TfheParameters)| {
        let mut header = header.clone();
        change(header.parameters.as_mut().unwrap());
        let bytes = files::to_bytes(Kind::IntegerClientKey, |w| w.put(&header).and(w.put(&secret)));
        files::read_from(&mut &bytes.unwrap()[..], ClientKey::read).map(drop)
    };
    assert!(load(|_| ()).is_ok());
    assert!(load(|p| p.security = 0).is_err_and(|e| e.kind() == ErrorKind::Security));
    assert!(load(|p| p.security = 80).is_err_and(|e| e.kind() == ErrorKind::Security));
    assert!(load(|p| p.lwe_dimension = 449).is_err_and(|e| e.kind() == ErrorKind::Security));
    assert!(load(|p| p.additions = 1 << 30).is_err_and(|e| e.kind() == ErrorKind::Range));
    assert!(load(|p| p.failure = f64::NAN).is_err_and(|e| e.kind() == ErrorKind::Range));
    assert!(load(|p| p.degree = 1 << 31).is_err_and(|e| e.kind() == ErrorKind::Unsupported));
    assert!(
        load(|p| p.switch_levels = u32::MAX).is_err_and(|e| e.kind() == ErrorKind::Unsupported)
    );
    assert!(load(|p| p.bootstrap_base_bits = 0).is_err_and(|e| e.kind() == ErrorKind::Unsupported));
    assert!(load(|p| p.lwe_dimension += 1).is_err_and(|e| e.kind() == ErrorKind::Format));
}
