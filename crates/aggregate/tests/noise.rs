//! The noise that security needs is there, and is what the choice of parameters assumes. Fields of
//! 60 bits over one smaller prime lose nothing to rounding, so the errors can be read off.

use std::sync::Arc;

use tenfold_aggregate::{
    Deal, Encrypt, Hello, Party, Scheme, SharedKey, Terms, ThresholdKey, Update, Values,
};
use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::proto::{self, SumSettings};
use tenfold_base::{Result, files, random::NOISE_VARIANCE, security::Security};
use tenfold_ring::{Limb, Poly, Prime, Start, prime_below, to_floats};
use tenfold_rlwe::Params;

const DEGREE: usize = 8192;
const WIDTH: u32 = 60;
const FLOOD_BITS: u32 = 30;

fn terms(parties: u32, threshold: u32, prime_bits: u32) -> Result<Terms> {
    let settings = SumSettings {
        clients: 2,
        min_clients: 1,
        bits: 8,
        max_weight: 1,
        parties,
        threshold,
        masked: parties > 0,
        ..Default::default()
    };
    let primes = Vec::from_iter(prime_below(1 << prime_bits, DEGREE, &[]));
    let params = Params::new(DEGREE, &primes, &[], Security::Bits128)?;
    let scheme = Scheme { settings, params, width: WIDTH, gap: 0, flood_bits: FLOOD_BITS };
    Ok(Terms { scheme: Arc::new(scheme), bounds: Vec::new() })
}

fn read<T>(mut bytes: &[u8], body: impl FnOnce(&mut Reader) -> Result<T>) -> Result<T> {
    body(&mut Reader::new(&mut bytes)?)
}

/// One ciphertext, of zeros but for the weight.
fn encrypt(key: &impl Encrypt) -> Result<Vec<u8>> {
    let (shape, zeros) = (vec![DEGREE as u64 - 4], [0.0; DEGREE - 4]);
    let tensor =
        proto::UpdateTensor { shape, dtype: "float32".into(), bound: 1.0, ..Default::default() };
    let update = Update {
        tensors: vec![(tensor, Values::Single(&zeros))],
        container: "array".into(),
        torch: false,
        round: 0,
        client: String::new(),
        weight: 1,
        clip: false,
    };
    key.encrypt(&update)
}

/// The first block of an update or a share, with its body switched back to the prime.
fn block(bytes: &[u8], q: &Prime) -> Result<(Limb, proto::UpdateBlock)> {
    let block: proto::UpdateBlock =
        read(bytes, |reader| reader.take::<()>().and_then(|()| reader.take()))?;
    let bit = |at: usize| u128::from(block.body[at / 8] >> (at % 8) & 1);
    let field =
        |index: usize| (0..WIDTH as usize).map(move |k| bit(index * WIDTH as usize + k) << k);
    let residue =
        |index| (field(index).sum::<u128>() * u128::from(q.value()) + (1 << (WIDTH - 1))) >> WIDTH;
    Ok((Limb::collect((0..DEGREE).map(|index| residue(index) as u64 % q.value())), block))
}

/// The mean square of the coefficients of `body + mask * secret`.
fn phase_variance(body: &[u64], mask: &[u64], secret: &[u64], q: &Prime) -> f64 {
    let phase = Limb::with(DEGREE, |out| {
        q.multiply(out, Start::Zero, mask, secret);
        q.interpolate(out);
        q.add_assign(out, body);
    });
    let values = to_floats(&Poly::new(vec![phase]), std::slice::from_ref(q));
    values.iter().map(|value| value * value).sum::<f64>() / DEGREE as f64
}

fn assert_near(measured: f64, expected: f64) {
    assert!((measured / expected - 1.0).abs() < 0.15, "{measured} against {expected}");
}

#[test]
fn a_shared_keys_ciphertext_is_an_rlwe_sample_of_its_documented_mask() -> Result<()> {
    let key = SharedKey::generate(terms(0, 0, 32)?)?;
    let basis = key.terms().scheme.basis();
    let (q, stored) = (&basis[0], files::to_bytes(Kind::SharedKey, |writer| key.write(writer))?);
    let secret: proto::SecretKey =
        read(&stored, |reader| reader.take::<()>().and_then(|()| reader.take()))?;
    let secret: Vec<_> = secret.coefficients.iter().map(|&c| i64::from(c) - 1).collect();
    let secret = Poly::from_signed(&secret, 1, basis).evaluate(basis);

    let (body, block) = block(&encrypt(&key)?, q)?;
    let seed = tenfold_base::random::Seed(block.seeds.as_chunks().0[0]);
    let (mut words, mut spare, mut mask) = (vec![0; DEGREE / 2], vec![0; 100], vec![0; DEGREE]);
    seed.stream(q.value()).fill(&mut words);
    seed.stream(q.value() + 1).fill(&mut spare);
    let mut spare = spare.iter().map(|word| word & 0xffff_ffff);
    for (index, word) in words.iter().enumerate() {
        for (at, half) in [(index, word & 0xffff_ffff), (index + DEGREE / 2, word >> 32)] {
            mask[at] = [half].into_iter().chain(&mut spare).find(|&v| v < q.value()).unwrap_or(0);
        }
    }
    assert_near(phase_variance(&body, &mask, &secret[0], q), NOISE_VARIANCE);
    Ok(())
}

fn make_keys(terms: &Terms) -> Result<Vec<ThresholdKey>> {
    let parties = (0..terms.scheme.settings.parties).map(|index| Party::new(terms.clone(), index));
    let parties = parties.collect::<Result<Vec<_>>>()?;
    let from_each = |kind, write: &dyn Fn(&Party, &mut Writer) -> Result<()>| -> Result<Vec<_>> {
        parties.iter().map(|party| files::to_bytes(kind, |writer| write(party, writer))).collect()
    };
    let hellos = from_each(Kind::Hello, &Party::write_hello)?;
    let deals = from_each(Kind::Deal, &|party, writer| {
        let hellos = hellos.iter().map(|hello| read(hello, Hello::read)).collect::<Result<_>>()?;
        party.write_deal(&party.roster(hellos)?, writer)
    })?;
    let finish = |party: &Party| {
        party.finish(deals.iter().map(|d| read(d, |r| Deal::read(r, &terms.scheme))))
    };
    parties.iter().map(finish).collect()
}

fn key_share(key: &ThresholdKey) -> Result<Vec<u64>> {
    read(&files::to_bytes(key.kind(), |writer| key.write(writer))?, |reader| {
        (0..3).try_for_each(|_| reader.take::<()>())?;
        let packed = reader.take::<proto::Residues>()?.packed;
        Ok(packed.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect())
    })
}

#[test]
fn threshold_ciphertexts_and_shares_have_the_stated_noise_and_two_parties_have_no_key() -> Result<()>
{
    let terms = terms(4, 3, 50)?;
    let (keys, q) = (make_keys(&terms)?, &terms.scheme.basis()[0]);
    let shares = keys.iter().map(key_share).collect::<Result<Vec<_>>>()?;
    // Lagrange's weights at zero are 3, -3, 1 for the points 1, 2, 3, and 2, -1 for 1, 2.
    let weighted = |weights: &[i128]| {
        let terms: Vec<_> =
            shares.iter().zip(weights).map(|(s, &w)| (&s[..], q.reduce(w))).collect();
        Limb::with(DEGREE, |out| q.combine(out, &terms, 0, q.value()))
    };
    let update = encrypt(&keys[3])?;
    let (body, mut first) = block(&update, q)?;
    let mask = q.unpack(first.masks.remove(0), DEGREE)?;
    let fresh = NOISE_VARIANCE * (4.0 / 3.0 * DEGREE as f64 * 4.0 + 1.0);
    assert_near(phase_variance(&body, &mask, &weighted(&[3, -3, 1]), q), fresh);
    assert_near(
        phase_variance(&body, &mask, &weighted(&[2, -1]), q),
        (q.value() as f64).powi(2) / 12.0,
    );

    let sum = read(&update, |reader| keys[0].read_sum(reader))?;
    // The one-time masks leave one or two shares uniform, and cancel over all three.
    let mut total = Limb::zero(DEGREE);
    for (party, weights) in [&[-3][..], &[-3, 3], &[-3, 3, -1]].into_iter().enumerate() {
        let write = |w: &mut Writer| keys[party].write_share(&sum, vec![0, 1, 2], None, w);
        q.add_assign(&mut total, &block(&files::to_bytes(Kind::Share, write)?, q)?.0);
        let (uniform, flooding) =
            ((q.value() as f64).powi(2) / 12.0, f64::from(2 * FLOOD_BITS).exp2());
        let left = phase_variance(&total, &mask, &weighted(weights), q);
        assert_near(left, if party < 2 { uniform } else { 3.0 * flooding });
    }
    Ok(())
}

/// The derivation of docs/internals/security-analysis.md, done again with logarithms.
#[test]
fn every_choice_of_parameters_fails_with_probability_below_2_to_the_minus_128() -> Result<()> {
    let groups = [(0, 0, 0), (2, 2, 30), (4, 3, 64), (20, 11, 64), (256, 256, 128)];
    let sums =
        [(2, 2, 1), (20, 16, 1), (20, 16, 1024), (31, 24, 7), (1000, 16, 1 << 20), (65536, 16, 1)];
    let cases = groups.into_iter().flat_map(|group| sums.map(|sum| (group, sum)));
    for (((parties, threshold, flooding), (clients, bits, max_weight)), security) in
        cases.flat_map(|case| [0, 192, 256].map(|level| (case, level)))
    {
        let settings = SumSettings {
            clients,
            min_clients: 2,
            bits,
            max_weight,
            parties,
            threshold,
            flooding,
            security,
            masked: parties > 0,
        };
        let scheme = Scheme::new(settings)?;
        assert!(scheme.security() >= security.max(128));
        let largest = u128::from(clients) * u128::from(max_weight) * ((1 << (bits - 1)) - 1);
        assert!(largest < 1 << (scheme.width - scheme.gap - 1));

        let modulus: f64 = scheme.basis().iter().map(|q| q.value() as f64).product();
        let (count, t) =
            (f64::from(clients + if parties > 0 { 8 } else { 0 }), f64::from(threshold));
        let variance =
            count * 10.5 * (8.0 / 3.0 * scheme.degree() as f64 * f64::from(parties) + 1.0);
        let deviation = f64::from(scheme.flood_bits).exp2();
        let noise = (2.0 * variance * (129.0 + 41.0) * std::f64::consts::LN_2).sqrt();
        let error = (noise + 6.0 * t * deviation) / modulus * f64::from(scheme.width).exp2();
        assert!(error + (count + t) / 2.0 < f64::from(scheme.gap - 1).exp2(), "{settings:?}");
        let needed = (12f64.log2() + 36.0 + f64::from(flooding)) / 2.0 + noise.log2();
        assert!(parties == 0 || deviation.log2() >= needed, "{settings:?}");
    }
    Ok(())
}
