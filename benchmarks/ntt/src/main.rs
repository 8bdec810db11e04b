//! Tenfold's NTT beside tfhe-ntt's: the least of many interleaved rounds, on one thread.

use std::hint::black_box;
use std::time::Instant;

use tenfold_ring::{Backend, Limb, Prime, prime_below};

const ROUNDS: usize = 300;
const CALLS: u32 = 10;
const TARGET: f64 = 1.1;

type Transform<'a, Word = u64> = &'a dyn Fn(&mut [Word]);

fn microseconds<Word>(transform: Transform<Word>, data: &mut [Word]) -> f64 {
    let start = Instant::now();
    (0..CALLS).for_each(|_| transform(black_box(data)));
    start.elapsed().as_secs_f64() * 1e6 / f64::from(CALLS)
}

/// What 32-bit lanes could gain: tfhe-ntt's on a 30-bit prime, against ours on a 50-bit one.
fn narrow_lanes(degree: usize, backend: Backend) -> Result<(), Box<dyn std::error::Error>> {
    let prime = |bits: u32| prime_below(1 << bits, degree, &[]).ok_or("no prime");
    let ours = Prime::new(prime(50)?, degree, backend)?;
    let peer = tfhe_ntt::prime32::Plan::try_new(degree, prime(30)? as u32).ok_or("no plan")?;
    let (mut wide, mut narrow) =
        (Limb::collect((0..degree).map(|i| i as u64)), Vec::from_iter(0..degree as u32));
    let (mut own, mut other) = (f64::INFINITY, f64::INFINITY);
    for _ in 0..ROUNDS {
        own = own.min(microseconds(&|data| ours.evaluate(data), &mut wide));
        other = other.min(microseconds(&|data| peer.fwd(data), &mut narrow));
    }
    let ratio = other / 30.0 / (own / 50.0);
    println!(
        "N = {degree}: 32-bit lanes take {other:.1} µs, or {ratio:.2} times ours for each bit"
    );
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let backend = Backend::current()?;
    println!("NTT on {}; the target is at most {TARGET} times tfhe-ntt's time", backend.name());
    println!("| N | bits | direction | Tenfold, µs | tfhe-ntt, µs | ratio | |");
    println!("|---|---|---|---|---|---|---|");
    for (degree, bits) in [(8192, 50), (8192, 60), (32768, 50), (32768, 60)] {
        let q = prime_below(1 << bits, degree, &[]).ok_or("no prime")?;
        let ours = Prime::new(q, degree, backend)?;
        let peer = tfhe_ntt::prime64::Plan::try_new(degree, q).ok_or("tfhe-ntt has no plan")?;
        // tfhe-ntt's inverse leaves out the division by N, which Tenfold's includes.
        let directions: [(&str, [Transform; 2]); 2] = [
            ("forward", [&|data| ours.evaluate(data), &|data| peer.fwd(data)]),
            ("inverse", [&|data| ours.interpolate(data), &|data| peer.inv(data)]),
        ];
        for (direction, transforms) in directions {
            let mut data = Limb::collect((0..degree).map(|i| ours.power(3, i as u64)));
            let mut least = [f64::INFINITY; 2];
            for _ in 0..ROUNDS {
                for (time, transform) in least.iter_mut().zip(transforms) {
                    *time = time.min(microseconds(transform, &mut data));
                }
            }
            let ([ours, peer], ratio) = (least, least[0] / least[1]);
            let verdict = if ratio <= TARGET { "met" } else { "MISSED" };
            println!(
                "| {degree} | {bits} | {direction} | {ours:.1} | {peer:.1} | {ratio:.2} | {verdict} |"
            );
        }
    }
    println!();
    [8192, 32768].into_iter().try_for_each(|degree| narrow_lanes(degree, backend))
}
