//! Every kernel of every back end that this CPU has, against big integers. The portable back end is
//! one of them, so all agree with it bit for bit.

#![allow(clippy::unwrap_used)]

use num_bigint::BigInt;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tenfold_base::random::Seed;
use tenfold_ring::*;

fn primes(bits: &[u32], degree: usize, backend: Backend) -> Vec<Prime> {
    let mut values = Vec::new();
    for &bits in bits {
        values.push(prime_below(1 << bits, degree, &values).unwrap());
    }
    values.into_iter().map(|value| Prime::new(value, degree, backend).unwrap()).collect()
}

/// Uniform values, or for one seed in four the largest ones, which overflow a lazy sum first.
fn values(seed: u8, salt: usize, bound: u64, len: usize) -> Vec<u64> {
    let (mut key, mut values) = ([seed; 32], vec![0; len]);
    key[0] = salt as u8;
    Seed(key).expand(if seed.is_multiple_of(4) { 3 } else { bound }, &mut values);
    values.iter().map(|value| bound - 1 - value).collect()
}

fn residue(value: &BigInt, modulus: u64) -> u64 {
    u64::try_from((value % modulus + modulus) % modulus).unwrap()
}

/// Sizes of primes, with the limits of each kernel drawn often.
fn bits() -> impl Strategy<Value = u32> {
    prop_oneof![Just(48), Just(50), Just(51), Just(58), Just(59), Just(60), 22..=60u32]
}

/// Centred integers below `Q/2`, and their polynomial.
fn integers(seed: u8, basis: &[Prime]) -> (Vec<BigInt>, Poly<Coefficients>) {
    let modulus: BigInt = basis.iter().map(|q| BigInt::from(q.value())).product();
    let mut numbers = vec![BigInt::ZERO; 64];
    for (i, q) in basis.iter().enumerate() {
        let digits = values(seed | 1, i, q.value(), 64);
        numbers.iter_mut().zip(digits).for_each(|(n, digit)| *n = &*n * q.value() + digit);
    }
    numbers.iter_mut().for_each(|n| *n -= &modulus / 2);
    numbers[..3].clone_from_slice(&[0.into(), 1.into(), (-1).into()]);
    let limbs = basis.iter().map(|q| Limb::collect(numbers.iter().map(|n| residue(n, q.value()))));
    let poly = Poly::new(limbs.collect());
    (numbers, poly)
}

proptest! {
    #![proptest_config(Config { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn sums_and_differences(bits in bits(), seed: u8, len in prop_oneof![Just(64usize), 1..20usize]) {
        for backend in Backend::available() {
            let q = &primes(&[bits], 64, backend)[0];
            let (a, mut b) = (values(seed, 0, q.value(), len), values(seed, 1, q.value(), len));
            b[0] = 0;
            let expect = |f: fn(BigInt, BigInt) -> BigInt| -> Vec<u64> {
                a.iter().zip(&b).map(|(&a, &b)| residue(&f(a.into(), b.into()), q.value())).collect()
            };
            let mut out = vec![0; len];
            q.add(&mut out, &a, &b);
            prop_assert_eq!(&out, &expect(|a, b| a + b));
            q.subtract(&mut out, &a, &b);
            prop_assert_eq!(&out, &expect(|a, b| a - b));
            q.negate(&mut out, &b);
            prop_assert_eq!(&out, &expect(|_, b| -b));
            q.add_assign(&mut out, &a);
            prop_assert_eq!(&out, &expect(|a, b| a - b));
        }
    }

    #[test]
    fn combinations(bits in bits(), source_bits in prop_oneof![Just(50u32), Just(52), Just(53), Just(60), 4..=63u32], count in 0..20usize, unit: bool, constant: bool, seed: u8) {
        for backend in Backend::available() {
            let q = &primes(&[bits], 64, backend)[0];
            let sources: Vec<_> = (0..count).map(|i| values(seed, i, 1 << source_bits, 64)).collect();
            let mut weights = if unit { vec![1; count + 1] } else { values(seed, 99, q.value(), count + 1) };
            weights[count] *= u64::from(constant);
            let terms: Vec<_> = sources.iter().map(|s| &s[..]).zip(weights.iter().copied()).collect();
            let mut out = vec![0; 64];
            q.combine(&mut out, &terms, weights[count], 1 << source_bits);
            for (i, &got) in out.iter().enumerate() {
                let sum: BigInt = terms.iter().map(|(source, weight)| BigInt::from(source[i]) * weight).sum();
                prop_assert_eq!(got, residue(&(sum + weights[count]), q.value()));
            }
        }
    }

    #[test]
    fn sums_of_products(bits in bits(), count in 1..40usize, stretch in prop_oneof![0..3u32, 3..7u32], seed: u8) {
        for backend in Backend::available() {
            let q = &primes(&[bits], 64, backend)[0];
            let draw = |salt, len| values(seed, salt, q.value(), len);
            let data: Vec<_> = (0..count).map(|i| [draw(3 * i, 64 >> stretch), draw(3 * i + 1, 64), draw(3 * i + 2, 64)]).collect();
            let terms: Vec<_> = data.iter().map(|[x, a, b]| Term { shared: x, others: [a, b] }).collect();
            let start = draw(200, 64);
            let mut outs = [draw(201, 64), draw(202, 64)];
            let [first, second] = &mut outs;
            q.sum_products([first, second], [Start::From(&start), Start::Zero], &terms);
            for (k, out) in outs.iter().enumerate() {
                for (i, &got) in out.iter().enumerate() {
                    let sum: BigInt = data.iter().map(|t| BigInt::from(t[0][i >> stretch]) * t[1 + k][i]).sum();
                    prop_assert_eq!(got, residue(&(sum + if k == 0 { start[i] } else { 0 }), q.value()));
                }
            }
        }
    }

    #[test]
    fn transforms_evaluate_at_odd_powers_of_the_root(bits in bits(), log in 6..=17u32, seed: u8) {
        let degree = 1 << log;
        let reference = &primes(&[bits], degree, Backend::PORTABLE)[0];
        let (q, coefficients) = (reference.value(), values(seed, 0, reference.value(), degree));
        let mut expected = coefficients.clone();
        reference.evaluate(&mut expected);
        for index in values(seed | 1, 1, degree as u64, 2) {
            let exponent = 2 * (index.reverse_bits() >> (64 - log)) + 1;
            let point = BigInt::from(reference.root()).modpow(&exponent.into(), &q.into());
            let value = coefficients.iter().rfold(BigInt::ZERO, |sum, c| (sum * &point + c) % q);
            prop_assert_eq!(expected[index as usize], residue(&value, q));
        }
        for backend in Backend::available() {
            let prime = Prime::new(q, degree, backend).unwrap();
            let mut data = coefficients.clone();
            prime.evaluate(&mut data);
            prop_assert!(data == expected, "{:?}", backend);
            prime.interpolate(&mut data);
            prop_assert!(data == coefficients, "{:?}", backend);
        }
    }

    #[test]
    fn transforms_take_shifted_and_extreme_values(bits in bits(), source_bits in prop_oneof![Just(52u32), 4..=60u32], log in 6..=13u32, stride in 0..6u32, seed: u8) {
        let (degree, bound) = (1 << log, 1 << source_bits);
        let reference = &primes(&[bits], degree, Backend::PORTABLE)[0];
        let (q, source, amount) = (reference.value(), values(seed, 0, bound, degree), values(seed | 1, 1, bound, 1)[0]);
        let mut shifted: Vec<_> = source.iter().map(|&value| residue(&(BigInt::from(value) - amount), q)).collect();
        reference.evaluate(&mut shifted);
        // Runs of the largest value between runs of zeros make the largest sums and differences.
        let extreme: Vec<_> = (0..degree as u64).map(|i| (i >> stride & 1) * (q - 1)).collect();
        for backend in Backend::available() {
            let (prime, mut data) = (Prime::new(q, degree, backend).unwrap(), vec![0; degree]);
            prime.evaluate_shifted(&mut data, &source, amount, bound);
            prop_assert!(data == shifted, "{:?}", backend);
            prime.interpolate_scaled(&mut data, Some(&extreme), 1);
            reference.evaluate(&mut data);
            prop_assert!(data == extreme, "{:?}", backend);
        }
    }

    #[test]
    fn short_transforms_are_those_of_spread_polynomials(bits in bits(), log in 6..10u32, seed: u8) {
        let basis = primes(&[bits], 1024, Backend::current().unwrap());
        let short = values(seed, 0, basis[0].value(), 1 << log);
        let mut spread = Limb::zero(1024);
        spread.iter_mut().step_by(1024 >> log).zip(&short).for_each(|(to, from)| *to = *from);
        let short = Poly::<Coefficients>::new(vec![Limb::collect(short.into_iter())]);
        prop_assert!(short.evaluate(&basis).stretch(1024) == Poly::<Coefficients>::new(vec![spread]).evaluate(&basis));
    }

    #[test]
    fn automorphisms_substitute_a_power_of_x(bits in bits(), half in 0..256u32, seed: u8) {
        for backend in Backend::available() {
            let (q, element) = (&primes(&[bits], 256, backend)[0], 2 * half + 1);
            let (mut source, addend) = (values(seed, 0, q.value(), 256), values(seed, 1, q.value(), 256));
            let (mut expected, mut got) = (vec![0; 256], vec![0; 256]);
            for (i, &c) in source.iter().enumerate() {
                let power = i * element as usize % 512;
                expected[power % 256] = if power < 256 { c } else { q.negative(c) };
            }
            q.evaluate(&mut expected);
            q.add_assign(&mut expected, &addend);
            q.evaluate(&mut source);
            q.permute(&mut got, &source, &Automorphism::new(256, element), Some(&addend));
            prop_assert_eq!(&got, &expected);
            let (len, mut got) = (1 << (seed % 9), vec![0; 256]);
            for (index, block) in source.chunks(len).enumerate() {
                q.permute_block(&mut got, block, index * len, &Automorphism::new(256, element), Some(&addend));
            }
            prop_assert_eq!(got, expected);
        }
    }

    #[test]
    fn division_rounds_to_nearest(sizes in prop_oneof![prop::collection::vec(bits(), 2..14), prop::collection::vec(47..=50u32, 2..14)], keep in 1..6usize, seed: u8) {
        for backend in Backend::available() {
            let (basis, keep) = (primes(&sizes, 64, backend), keep.min(sizes.len() - 1));
            let (numbers, poly) = integers(seed, &basis);
            let divisor: BigInt = basis[keep..].iter().map(|q| BigInt::from(q.value())).product();
            let got = divide_and_round(&poly.evaluate(&basis), &basis, keep).interpolate(&basis[..keep]);
            for (i, number) in numbers.iter().enumerate() {
                let half = if *number < BigInt::ZERO { -&divisor / 2 } else { &divisor / 2 };
                let expected = (number + half) / &divisor;
                prop_assert!((0..keep).all(|j| got[j][i] == residue(&expected, basis[j].value())));
            }
        }
    }

    #[test]
    fn floats_are_the_centred_integers(sizes in prop::collection::vec(bits(), 1..6), seed: u8) {
        let basis = primes(&sizes, 64, Backend::current().unwrap());
        let (numbers, poly) = integers(seed, &basis);
        for (got, number) in to_floats(&poly, &basis).iter().zip(numbers) {
            let expected: f64 = number.to_string().parse().unwrap();
            prop_assert!((got - expected).abs() <= expected.abs() * 1e-14);
        }
    }

    #[test]
    fn signed_values_reduce(bits in bits(), magnitude in 1..62u32, seed: u8) {
        let (basis, bound) = (primes(&[bits], 64, Backend::current().unwrap()), 1u64 << magnitude);
        let signed: Vec<_> = values(seed, 0, 2 * bound + 1, 64).iter().map(|&v| v as i64 - bound as i64).collect();
        let expected: Vec<_> = signed.iter().map(|&v| residue(&v.into(), basis[0].value())).collect();
        prop_assert_eq!(&Poly::from_signed(&signed, bound, &basis)[0], &expected[..]);
    }

    #[test]
    fn packing_is_the_little_endian_number(bits in bits(), len in 1..80usize, seed: u8) {
        let q = &primes(&[bits], 64, Backend::PORTABLE)[0];
        let mut data = values(seed, 0, q.value(), len);
        let bytes = q.pack(&data);
        let number = data.iter().rfold(BigInt::ZERO, |sum, value| (sum << bits) + value);
        prop_assert_eq!(BigInt::from_bytes_le(num_bigint::Sign::Plus, &bytes), number);
        prop_assert_eq!(&q.unpack(bytes.clone(), len).unwrap()[..], &data[..]);
        prop_assert!(q.unpack(bytes, len + 1).is_err());
        data[len - 1] = q.value();
        prop_assert!(q.unpack(q.pack(&data), len).is_err());
    }
}

#[test]
fn half_a_transform_is_the_first_half_of_a_whole_one() {
    for backend in Backend::available() {
        for (bits, len) in [(30, 128), (50, 1024), (60, 4096), (50, 8192)] {
            let q = &primes(&[bits], 8192, backend)[0];
            let mut whole = values(1, 0, q.value(), len);
            let half = q.evaluate_half(&whole);
            q.evaluate(&mut whole);
            assert_eq!(half[..], whole[..len / 2]);
        }
    }
}

/// Two blocks with two uses each, onto sums of which one is begun. Returns those, and what they
/// should be.
fn blocked_product(q: &Prime, seed: u8, shape: StripShape) -> [Vec<[Vec<u64>; 2]>; 2] {
    let StripShape { rows, terms, width, mirrored } = shape;
    let (degree, basis) = (q.degree(), std::slice::from_ref(q));
    let draw = |salt, len| values(seed, salt, q.value(), len);
    let plains = Vec::from_iter((0..rows * terms).map(|salt| draw(salt, width)));
    let strips = Vec::from_iter(plains.chunks(rows * Strip::MAX_TERMS).map(|own| {
        let strip =
            Strip::new(StripShape { terms: own.len() / rows, ..shape }, basis, |at, _| &own[at]);
        assert!(strip.plaintexts(0, q).iter().zip(own).all(|(back, own)| back[..] == own[..]));
        strip
    }));
    let sources = Vec::from_iter((0..7).map(|salt| [draw(salt, degree), draw(salt + 9, degree)]));
    let uses = [0, 1].map(|shift| Use {
        sources: (0..terms as u32).map(|term| (3 * term + shift) % 7).collect(),
        sums: (shift..).take(rows).collect(),
    });
    let mut expected = vec![[vec![0; degree], vec![0; degree]]; rows + 1];
    let mut sums = vec![None; rows + 1];
    expected[1] = sources[0].clone();
    sums[1] = Some(sources[0].each_ref().map(|half| Limb::collect(half.iter().copied())));
    for own in &uses {
        for (index, plain) in plains.iter().enumerate() {
            let mut whole = plain.clone();
            whole.extend(plain.iter().rev().filter(|_| mirrored));
            let (sum, source) =
                (own.sums[index % rows] as usize, own.sources[index / rows] as usize);
            for (sum, source) in expected[sum].iter_mut().zip(&sources[source]) {
                for (at, (sum, &x)) in sum.iter_mut().zip(source).enumerate() {
                    let product = u128::from(x) * u128::from(whole[at * whole.len() / degree]);
                    *sum = ((u128::from(*sum) + 2 * product) % u128::from(q.value())) as u64;
                }
            }
        }
    }
    let blocks = [(); 2].map(|()| Block { strips: strips.iter().collect(), uses: &uses });
    let sources = Vec::from_iter(sources.iter().map(|[body, mask]| [&body[..], &mask[..]]));
    q.add_blocks(0, &mut sums, &sources, &blocks).unwrap();
    [sums.into_iter().map(|sum| sum.unwrap().map(|half| half.to_vec())).collect(), expected]
}

#[test]
fn the_longest_sums_on_either_side_of_the_widest_prime_that_has_room_for_them() {
    let shape = StripShape { rows: 3, terms: Block::MAX_TERMS, width: 256, mirrored: false };
    for (backend, bits) in Backend::available().into_iter().flat_map(|own| [(own, 46), (own, 47)]) {
        for seed in 0..8 {
            let [sums, expected] = blocked_product(&primes(&[bits], 256, backend)[0], seed, shape);
            assert!(sums == expected, "{backend:?}");
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn blocked_products(
        bits in bits(),
        seed in 0..8u8,
        rows in 1..=Strip::MAX_ROWS,
        terms in prop_oneof![1..20usize, Just(Block::MAX_TERMS)],
        stretch in prop_oneof![0..4u32, 0..8u32],
        mirrored: bool,
    ) {
        let degree = if terms > 20 { 256 } else { 2048 };
        let width = degree >> stretch >> u32::from(mirrored);
        for backend in Backend::available() {
            let q = &primes(&[bits], degree, backend)[0];
            let [sums, expected] = blocked_product(q, seed, StripShape { rows, terms, width, mirrored });
            prop_assert!(sums == expected, "{:?}", backend);
        }
    }
}
