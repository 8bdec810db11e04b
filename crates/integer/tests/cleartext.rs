//! The algorithms on the cleartext back end, which also checks every sum's bounds and noise.

#![allow(clippy::unwrap_used)]

mod common;

use common::*;
use tenfold_base::ErrorKind;
use tenfold_base::random::Seed;
use tenfold_integer::*;

/// The default, the least that arithmetic allows, and wider tables.
const SETTINGS: [(u32, u64); 3] = [(4, 85), (4, 25), (5, 400)];

fn exhaustively(form: &Form, binary: &[&[Operation]], unary: &[&[Operation]]) {
    for (message_bits, additions) in SETTINGS {
        let keys = Keys::cleartext(message_bits, additions);
        for x in values(form).map(|x| keys.encrypt(x, form)) {
            keys.check([&x, &x], &[unary, binary].concat().concat());
            for y in values(form).filter(|_| !binary.is_empty()) {
                keys.check([&x, &keys.encrypt(y, form)], &binary.concat());
            }
        }
    }
}

#[test]
fn signed_integers_of_every_small_value() {
    for bits in 1..=4 {
        exhaustively(
            &Form::signed(bits).unwrap(),
            &[RING, ORDER],
            &[RING_OF_ONE, ORDER_OF_ONE, TABLES],
        );
    }
    exhaustively(&Form::signed(7).unwrap(), &[], &[RING_OF_ONE, ORDER_OF_ONE, TABLES]);
}

/// Fresh digits all have one sign, but sums of shifted messages give every mix of signs.
#[test]
fn signed_integers_in_every_redundant_spelling() {
    for (message_bits, additions) in &SETTINGS[..2] {
        let keys = Keys::cleartext(*message_bits, *additions);
        let spell = |length: u32, code: i64| {
            let digit =
                |i| keys.encrypt(code / 3i64.pow(i) % 3 - 1, &Form::Message { low: -1, high: 1 });
            let (mut results, cost) = keys
                .server
                .map(1, |c, _| {
                    let place =
                        |i| c.input(&digit(i)).and_then(|d| c.shift(&d, Shift::Left, &plain(i)));
                    let places = (0..length).map(place).collect::<Result<Vec<_>, _>>()?;
                    c.total(&places)
                })
                .unwrap();
            assert_eq!(cost.bootstraps(), 0, "the digits must stay as they are");
            results.remove(0)
        };
        let all =
            |length| (0..3i64.pow(length)).map(|code| spell(length, code)).collect::<Vec<_>>();
        all(6).iter().for_each(|x| keys.check([x, x], &[RING_OF_ONE, ORDER_OF_ONE].concat()));
        let (xs, ys) = (all(4), all(4));
        for (x, y) in xs.iter().flat_map(|x| ys.iter().map(move |y| [x, y].into())) {
            keys.check([x, y], &[&RING[..3], &ORDER[4..6]].concat());
        }
    }
}

#[test]
fn fixed_widths_of_every_small_value() {
    for signed in [false, true] {
        let unary = [RING_OF_ONE, ORDER_OF_ONE, TABLES];
        exhaustively(&Form::Fixed { bits: 4, signed }, &[RING, ORDER, BITS], &unary);
        exhaustively(&Form::Fixed { bits: 8, signed }, &[], &unary);
    }
}

#[test]
fn residues_and_messages_of_every_value() {
    for modulus in [8, 9, 11, 13, 15] {
        exhaustively(&Form::Crt { moduli: vec![modulus] }, &[RING], &[RING_OF_ONE, TABLES]);
    }
    exhaustively(&Form::Crt { moduli: vec![2, 5, 13] }, &[], &[RING_OF_ONE, TABLES]);
    for (low, high) in [(0, 15), (-9, -2), (1000, 1003)] {
        exhaustively(
            &Form::Message { low, high },
            &[RING, ORDER],
            &[RING_OF_ONE, ORDER_OF_ONE, TABLES],
        );
    }
    exhaustively(&Form::Bool, &[RING, ORDER, &BITS[..3]], &[RING_OF_ONE, TABLES]);
}

fn random(stream: u64, form: &Form) -> BigInt {
    let mut words = [0; 4];
    Seed([1; 32]).stream(stream).fill(&mut words);
    let ((low, high), value) =
        (form.range(), words.iter().fold(BigInt::ZERO, |v, w| (v << 64) + w));
    [low.clone(), high.clone()]
        .get(stream as usize % 7)
        .cloned()
        .unwrap_or_else(|| value % (high - &low + 1) + low)
}

#[test]
fn wide_integers_by_sample() {
    let (ring, order) = ([RING, RING_OF_ONE].concat(), [ORDER, ORDER_OF_ONE].concat());
    let (signed, fixed) = ([&ring[..], &order].concat(), [&ring[..], &order, BITS].concat());
    let forms = [
        (Form::signed(33).unwrap(), &signed[..]),
        (Form::signed(130).unwrap(), &signed[..3]),
        (Form::Fixed { bits: 64, signed: true }, &fixed),
        (Form::Fixed { bits: 32, signed: false }, &fixed),
        (Form::Fixed { bits: 12, signed: true }, TABLES),
        (Form::crt(&Requirements::default()), &ring),
    ];
    for (message_bits, additions) in SETTINGS {
        let keys = Keys::cleartext(message_bits, additions);
        for ((form, operations), i) in forms.iter().flat_map(|row| (0..5).map(move |i| (row, i))) {
            let [x, y] = [i, 7 + 3 * i].map(|stream| keys.encrypt(random(stream, form), form));
            keys.check([&x, &y], operations);
        }
    }
}

/// Within one circuit digits are shared and noisy, which separate calls never show.
#[test]
fn random_programs_stay_exact_and_within_their_noise() {
    let forms = [
        Form::signed(9).unwrap(),
        Form::Fixed { bits: 8, signed: true },
        Form::Crt { moduli: vec![7, 8, 13] },
    ];
    for seed in 0..600 {
        let (form, keys) = (&forms[seed % 3], Keys::cleartext(4, 25 + seed as u64 % 67));
        let mut operations = [RING, &RING_OF_ONE[..4], &RING_OF_ONE[5..7]].concat();
        if seed % 3 < 2 {
            operations.extend([&ORDER[5..], &ORDER_OF_ONE[..3], &ORDER_OF_ONE[4..]].concat());
        }
        let mut circuit = keys.server.circuit();
        let mut exact: Vec<_> = (0..2).map(|i| random(2 * seed as u64 + i, form)).collect();
        let mut built: Vec<_> =
            exact.iter().map(|x| circuit.input(&keys.encrypt(x.clone(), form)).unwrap()).collect();
        let mut draws = [0; 8];
        Seed([2; 32]).stream(seed as u64).fill(&mut draws);
        for draw in draws.map(|draw| draw as usize) {
            let (_, build, reference) = operations[draw % operations.len()];
            let (i, j) = (built.len() - 1 - (draw >> 8) % 2, (draw >> 16) % built.len());
            if built[i].form().range().1.bits() < 40 {
                built.push(build(&mut circuit, &built[i], &built[j]).unwrap());
                exact.push(wrapped(reference(&exact[i], &exact[j]), form));
            }
        }
        let outputs = circuit.run(&built).unwrap().0;
        let found: Vec<_> = outputs.iter().map(|x| keys.client.decrypt(x).unwrap()).collect();
        assert_eq!(found, exact, "seed {seed}");
    }
}

#[test]
fn multiples_by_every_small_constant_and_some_long_ones() {
    let (keys, form) = (Keys::cleartext(4, 85), Form::signed(12).unwrap());
    let long =
        [BigInt::from(0x5555_5555u32), BigInt::from(3).pow(90), -(BigInt::from(45) << 70u32) - 45];
    for (i, factor) in (-300..1100).map(BigInt::from).chain(long).enumerate() {
        for form in [&form, &Form::Fixed { bits: 12, signed: true }] {
            let (value, factor) = (random(i as u64, form), wrapped(factor.clone(), form));
            let x = keys.encrypt(value.clone(), form);
            let result =
                keys.run([&x, &x], |c, x, _| c.multiply(x, &plain(factor.clone()))).unwrap().0;
            assert_eq!(keys.client.decrypt(&result).unwrap(), wrapped(value * factor, form));
        }
    }
}

#[test]
fn the_six_adders_are_right_for_all_digits_and_cost_what_they_claim() {
    for (adder, cost) in Adder::ALL.into_iter().zip([(5, 3), (3, 3), (2, 2)].repeat(2)) {
        let keys = Keys::of(ClientKey::cleartext(adder.requirements()).unwrap());
        let (base, form) = (adder.base(), adder.digit_form());
        let value = |digits: &[i64]| digits.iter().rfold(0, |sum, digit| sum * base + digit);
        let add = |digits: &[i64]| {
            let mut circuit = keys.server.circuit();
            let inputs: Vec<_> =
                digits.iter().map(|d| circuit.input(&keys.encrypt(*d, &form)).unwrap()).collect();
            let (x, y) = inputs.split_at(digits.len() / 2);
            let sum = adder.add(&mut circuit, x, y).unwrap();
            circuit.run(&sum).unwrap()
        };
        // A digit of the sum depends on three places.
        for code in 0..(base + 1).pow(6) {
            let digits: Vec<_> =
                (0..6).map(|i| code / (base + 1).pow(i) % (base + 1) - base / 2).collect();
            let decrypt = |digit| i64::try_from(keys.client.decrypt(digit).unwrap()).unwrap();
            let sum = add(&digits).0;
            assert_eq!(
                value(&sum.iter().map(decrypt).collect::<Vec<_>>()),
                value(&digits[..3]) + value(&digits[3..])
            );
        }
        let (short, long) = (add(&[0; 8]).1, add(&[0; 10]).1);
        assert_eq!((long.bootstraps() - short.bootstraps(), long.depth()), cost, "{adder:?}");
    }
}

#[test]
fn costs_are_within_those_that_parmesan_publishes() {
    let keys = Keys::of(ClientKey::cleartext(Requirements::default()).unwrap());
    let within = |bits, build: &dyn Fn(&mut Circuit, &Value, &Value) -> _, (count, depth)| {
        let [x, y] = [0, 0].map(|value| keys.encrypt(value, &Form::signed(bits).unwrap()));
        let cost = keys.run([&x, &y], build).unwrap().1;
        println!("{bits}: {} / {} vs {count} / {depth}", cost.bootstraps(), cost.depth());
        assert!(cost.bootstraps() <= count && cost.depth() <= depth, "{cost:?}: {count} / {depth}");
    };
    let table = [
        (4, (40, 7), (32, 5)),
        (8, (176, 15), (138, 11)),
        (16, (725, 15), (520, 19)),
        (32, (2575, 25), (1901, 19)),
    ];
    for (bits, product, square) in table {
        within(bits, &|c, x, y| c.add(x, y), (2 * bits as usize, 2));
        within(bits, &|c, x, y| c.subtract(x, y), (2 * bits as usize, 2));
        within(bits, &|c, x, y| c.multiply(x, y), product);
        within(bits, &|c, x, _| c.multiply(x, x), square);
    }
    within(32, &|c, x, _| c.sign(x), (11, 3));
    within(32, &|c, x, y| c.maximum(x, y), (109, 6));
    within(32, &|c, x, _| c.round_at(x, 5), (56, 4));
    for (factor, cost) in
        [(4096, (0, 0)), (4095, (32, 2)), (4097, (32, 2)), (805, (114, 6)), (3195, (114, 6))]
    {
        within(16, &|c, x, _| c.multiply(x, &plain(factor)), cost);
    }
}

#[test]
fn a_running_sum_grows_with_its_bounds_and_not_with_its_length() {
    let (keys, form) = (Keys::cleartext(4, 85), Form::signed(8).unwrap());
    let mut total = keys.encrypt(-128, &form);
    for _ in 1..256 {
        let (sum, cost) = keys.run([&total, &keys.encrypt(-128, &form)], RING[0].1).unwrap();
        assert!(cost.bootstraps() <= 27 && cost.depth() == 2, "{cost:?}");
        total = sum;
    }
    assert_eq!(keys.client.decrypt(&total).unwrap(), (-32768).into());
}

#[test]
fn mistakes_are_errors() {
    let (keys, byte) = (Keys::cleartext(4, 85), Form::unsigned(8).unwrap());
    let (x, wide) = (keys.encrypt(1, &byte), keys.encrypt(1, &Form::signed(3000).unwrap()));
    assert!(keys.client.encrypt(&256.into(), &byte).is_err_and(|e| e.kind() == ErrorKind::Range));
    assert!(
        keys.run([&x, &x], |c, x, _| c.add(x, &plain(256)))
            .is_err_and(|e| e.kind() == ErrorKind::Range)
    );
    assert!(keys.run([&x, &wide], RING[0].1).is_err_and(|e| e.kind() == ErrorKind::Unsupported));
    assert!(keys.run([&wide, &wide], RING[2].1).is_err_and(|e| e.kind() == ErrorKind::Unsupported));
    assert!(keys.run([&wide, &wide], TABLES[0].1).is_err_and(|e| e.kind() == ErrorKind::Range));
    let foreign = Keys::cleartext(4, 85).encrypt(1, &byte);
    assert!(keys.run([&x, &foreign], RING[0].1).is_err_and(|e| e.kind() == ErrorKind::KeyMismatch));
    let stray = keys.server.circuit().input(&x).unwrap();
    assert!(
        keys.server.circuit().negate(&stray).is_err_and(|e| e.kind() == ErrorKind::KeyMismatch)
    );
    assert!(keys.server.circuit().run(&[stray]).is_err_and(|e| e.kind() == ErrorKind::KeyMismatch));
    assert!(
        Keys::cleartext(3, 85)
            .client
            .encrypt(&1.into(), &byte)
            .is_err_and(|e| e.kind() == ErrorKind::Unsupported)
    );
}
