//! AES-256 in counter mode for WebAssembly, which has no AES instructions. Expanding seeds is most
//! of making keys there. The method is Hamburg's, "Accelerating AES with vector permute
//! instructions" (CHES 2009): a byte is two elements of GF(16), and each step of its inversion is
//! one lookup of 16 nibbles at once.
//!
//! It serves public seeds only. A server expands the same seeds, so every browser test checks it.

use std::arch::wasm32::*;
use std::array::from_fn;
use std::sync::LazyLock;

const ROUNDS: usize = 14;
/// Blocks that advance together, since the steps of one wait for each other.
const BLOCKS: usize = 2;
/// Stands for 1/0. A lookup of it gives zero, even after a nibble is added.
const INFINITY: u8 = 0x80;
/// What the S-box adds. MixColumns keeps it as it is, so it goes into the round keys.
const OFFSET: u8 = 0x63;

/// The product modulo x^8 + x^4 + x^3 + x + 1.
fn times(a: u8, b: u8) -> u8 {
    let double = |x: u8| (x << 1) ^ ((x >> 7) * 0x1b);
    (0..8).rev().fold(0, |sum, bit| double(sum) ^ (a * (b >> bit & 1)))
}

fn power(a: u8, exponent: u8) -> u8 {
    (0..8).rev().fold(1, |x, bit| times(times(x, x), if exponent >> bit & 1 == 1 { a } else { 1 }))
}

fn inverse(a: u8) -> u8 {
    power(a, 254)
}

/// The S-box after its inversion, without the offset.
fn affine(a: u8) -> u8 {
    (0..5).fold(0, |sum, turn| sum ^ a.rotate_left(turn))
}

/// The state's form of a byte `i u + j / u` has `i` in its high nibble and `k = i + j` in its low
/// one. Here `u` has norm 1, so the byte's norm is `N = k^2 + a i j`, with `a = (u + 1/u)^2`.
struct Tables {
    form: [u8; 256],
    sbox: [u8; 256],
    /// `1/x` and `a/x` of a nibble.
    quotients: [[u8; 16]; 2],
    /// What `N / (k + a i)` and `N / (k + a j)` add to the S-box's result: in the state's form,
    /// doubled in that form, and as a plain byte.
    parts: [[[u8; 16]; 2]; 3],
}

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    // x + 1 has order 255 = 15 * 17.
    let (u, generator) = (power(3, 15), power(3, 17));
    let a = power(u ^ inverse(u), 2);
    let elements: [u8; 16] = from_fn(|n| {
        (0..4).fold(0, |sum, bit| sum ^ (power(generator, bit) * (n as u8 >> bit & 1)))
    });
    let byte = |i: u8, j: u8| times(i, u) ^ times(j, inverse(u));
    let (mut nibble, mut form) = ([INFINITY; 256], [0; 256]);
    (1..16).for_each(|n| nibble[usize::from(elements[n])] = n as u8);
    for n in 0..256 {
        let (i, k) = (elements[n >> 4], elements[n & 15]);
        form[usize::from(byte(i, i ^ k))] = n as u8;
    }
    // A byte's inverse is `(j u + i / u) / N`, which is linear in `(k + a i) / N` and the other.
    let part = |which: usize, n: usize| {
        let own = times(inverse(elements[n]), inverse(a));
        let both = times(own, inverse(a));
        affine(if which == 0 { byte(both, own ^ both) } else { byte(own ^ both, both) })
    };
    let formed = |factor| from_fn(|w| from_fn(|n| form[usize::from(times(part(w, n), factor))]));
    Tables {
        form,
        sbox: from_fn(|x| affine(inverse(x as u8)) ^ OFFSET),
        quotients: [1, a]
            .map(|top| from_fn(|n| nibble[usize::from(times(top, inverse(elements[n])))])),
        parts: [formed(1), formed(2), from_fn(|which| from_fn(|n| part(which, n)))],
    }
});

#[target_feature(enable = "simd128")]
fn vector(bytes: [u8; 16]) -> v128 {
    let words = u128::from_le_bytes(bytes);
    u64x2(words as u64, (words >> 64) as u64)
}

/// The words of [`Stream::keyed`](crate::random::Stream::keyed).
pub(crate) struct PublicStream {
    /// All but the first have the offset, and all but the first and the last are in the state's form.
    keys: [[u8; 16]; ROUNDS + 1],
    nonce: u64,
    counter: u64,
}

impl PublicStream {
    pub fn keyed(key: &[u8; 32], nonce: u64) -> Self {
        let Tables { form, sbox, .. } = &*TABLES;
        let mut bytes = [0; 16 * (ROUNDS + 1)];
        bytes[..32].copy_from_slice(key);
        for at in 32..bytes.len() {
            bytes[at] = bytes[at - 32]
                ^ match at % 32 {
                    0 => sbox[usize::from(bytes[at - 3])] ^ (1 << (at / 32 - 1)),
                    1 | 2 => sbox[usize::from(bytes[at - 3])],
                    3 => sbox[usize::from(bytes[at - 7])],
                    16..20 => sbox[usize::from(bytes[at - 4])],
                    _ => bytes[at - 4],
                };
        }
        let key = |round: usize, byte: u8| match round {
            0 => byte,
            ROUNDS => byte ^ OFFSET,
            _ => form[usize::from(byte ^ OFFSET)],
        };
        let keys = from_fn(|round| from_fn(|at| key(round, bytes[16 * round + at])));
        Self { keys, nonce, counter: 0 }
    }

    /// Takes a multiple of 4 words.
    #[target_feature(enable = "simd128")]
    pub fn fill(&mut self, words: &mut [u64]) {
        let tables = &*TABLES;
        let keys = self.keys.map(|key| vector(key));
        let [inverses, quotients] = tables.quotients.map(|table| vector(table));
        let [once, twice, plain] = tables.parts.map(|pair| pair.map(|table| vector(table)));
        let entry = [4, 0].map(|shift| vector(from_fn(|n| tables.form[n << shift])));
        // ShiftRows, and then each row from so many rows further down.
        let moves: [v128; 4] = from_fn(|down| {
            vector(from_fn(|at| ((at / 4 + (at + down) % 4) % 4 * 4 + (at + down) % 4) as u8))
        });
        // A constant would be built anew at each use.
        let (moves, low) = std::hint::black_box((moves, u8x16_splat(15)));

        macro_rules! nibbles {
            ($x:expr) => {
                [v128_and(u16x8_shr($x, 4), low), v128_and($x, low)]
            };
        }
        macro_rules! sum {
            ($tables:expr, $indices:expr) => {{
                let [first, second] = $indices;
                v128_xor(u8x16_swizzle($tables[0], first), u8x16_swizzle($tables[1], second))
            }};
        }
        macro_rules! inverted {
            ($x:expr) => {{
                let [i, k] = nibbles!($x);
                let (j, a_over_k) = (v128_xor(i, k), u8x16_swizzle(quotients, k));
                let from_i = v128_xor(u8x16_swizzle(inverses, i), a_over_k);
                let from_j = v128_xor(u8x16_swizzle(inverses, j), a_over_k);
                [
                    v128_xor(u8x16_swizzle(inverses, from_i), j),
                    v128_xor(u8x16_swizzle(inverses, from_j), i),
                ]
            }};
        }

        for blocks in words.as_chunks_mut::<{ 2 * BLOCKS }>().0 {
            let mut states = [low; BLOCKS];
            for (state, counter) in states.iter_mut().zip(self.counter..) {
                *state = sum!(entry, nibbles!(v128_xor(u64x2(counter, self.nonce), keys[0])));
            }
            for &key in &keys[1..ROUNDS] {
                for state in &mut states {
                    let halves = inverted!(*state);
                    let (single, double) = (sum!(once, halves), sum!(twice, halves));
                    // MixColumns takes 2, 3, 1 and 1 times the rows.
                    let upper = sum!([double, v128_xor(double, single)], [moves[0], moves[1]]);
                    let lower = sum!([single, single], [moves[2], moves[3]]);
                    *state = v128_xor(v128_xor(upper, key), lower);
                }
            }
            for (block, state) in blocks.as_chunks_mut().0.iter_mut().zip(states) {
                let shifted = u8x16_swizzle(sum!(plain, inverted!(state)), moves[0]);
                let last = v128_xor(shifted, keys[ROUNDS]);
                *block = [u64x2_extract_lane::<0>(last), u64x2_extract_lane::<1>(last)];
            }
            self.counter += BLOCKS as u64;
        }
    }
}
