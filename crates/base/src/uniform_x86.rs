//! [`crate::random::Uniform`] in one pass over registers, which is faster than the cipher's crate,
//! against which it is tested. Its key is a public seed.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

/// Enough vectors to keep two AES units of four cycles busy.
const VECTORS: usize = 8;

/// For each set of lanes, the half-words that bring those lanes to the front.
static GATHER: [[u32; 8]; 16] = {
    let (mut table, mut set) = ([[0; 8]; 16], 0);
    while set < 16 {
        let (mut half, mut kept) = (0, 0);
        while half < 8 {
            table[set][kept] = half as u32;
            (half, kept) = (half + 1, kept + (set >> (half / 2) & 1));
        }
        set += 1;
    }
    table
};

/// Exists only on a CPU that has its instructions.
pub(crate) struct Sampler {
    round_keys: [__m256i; 15],
    modulus: i64,
    counter: i64,
    /// Whether it has VAES too.
    wide: bool,
}

/// The key schedule of FIPS 197, on little-endian words.
#[target_feature(enable = "aes,avx2")]
fn round_keys(key: &[u8; 32]) -> [__m256i; 15] {
    let substitute = |word| _mm_cvtsi128_si32(_mm_aeskeygenassist_si128::<0>(_mm_set1_epi32(word)));
    let mut words = [0; 60];
    for index in 0..60 {
        words[index] = match index {
            ..8 => i32::from_le_bytes(key.as_chunks().0[index]),
            _ if index % 8 == 0 => {
                words[index - 8]
                    ^ substitute(words[index - 1]).rotate_right(8)
                    ^ 1 << (index / 8 - 1)
            }
            _ if index % 8 == 4 => words[index - 8] ^ substitute(words[index - 1]),
            _ => words[index - 8] ^ words[index - 1],
        };
    }
    std::array::from_fn(|round| {
        let [a, b, c, d] = words.as_chunks().0[round];
        _mm256_setr_epi32(a, b, c, d, a, b, c, d)
    })
}

impl Sampler {
    pub fn new(key: &[u8; 32], modulus: u64) -> Option<Self> {
        // Lanes compare as signed numbers.
        let modulus = i64::try_from(modulus).ok()?;
        let present = is_x86_feature_detected!("aes")
            && is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("popcnt");
        let wide = is_x86_feature_detected!("vaes");
        present.then(|| Self { round_keys: unsafe { round_keys(key) }, modulus, counter: 0, wide })
    }

    /// Draws a word for each of `words`, moves those that are kept to the front, and counts them.
    pub fn draw(&mut self, words: &mut [u64]) -> usize {
        assert!(words.len().is_multiple_of(4 * VECTORS));
        let kept =
            unsafe { if self.wide { self.draw_wide(words) } else { self.draw_narrow(words) } };
        self.counter += words.len() as i64 / 2;
        kept
    }

    /// Writes a vector at `kept`, and returns how many words are then kept. No more are kept than
    /// were drawn before this vector, so it fits.
    #[inline]
    #[target_feature(enable = "avx2,popcnt")]
    unsafe fn keep(&self, drawn: __m256i, words: &mut [u64], kept: usize) -> usize {
        let mask = _mm256_set1_epi64x((u64::MAX >> self.modulus.leading_zeros()) as i64);
        let drawn = _mm256_and_si256(drawn, mask);
        let small = _mm256_cmpgt_epi64(_mm256_set1_epi64x(self.modulus), drawn);
        let set = _mm256_movemask_pd(_mm256_castsi256_pd(small));
        unsafe {
            let order = _mm256_loadu_si256(GATHER[set as usize].as_ptr().cast());
            let packed = _mm256_permutevar8x32_epi32(drawn, order);
            _mm256_storeu_si256(words.as_mut_ptr().add(kept).cast(), packed);
        }
        kept + set.count_ones() as usize
    }

    /// With VAES, two blocks to a vector.
    #[target_feature(enable = "avx2,popcnt,vaes")]
    fn draw_wide(&self, words: &mut [u64]) -> usize {
        let (modulus, first, step) = (self.modulus, self.counter, _mm256_setr_epi64x(2, 0, 2, 0));
        let (mut counters, mut kept) = (_mm256_setr_epi64x(first, modulus, first + 1, modulus), 0);
        for _ in 0..words.len() / (4 * VECTORS) {
            let mut blocks = [counters; VECTORS];
            for block in &mut blocks {
                *block = _mm256_xor_si256(counters, self.round_keys[0]);
                counters = _mm256_add_epi64(counters, step);
            }
            // Hiding the count keeps this a loop: unrolled, it is reordered to one block at a time.
            for &key in &self.round_keys[1..std::hint::black_box(14)] {
                for block in &mut blocks {
                    *block = _mm256_aesenc_epi128(*block, key);
                }
            }
            for block in blocks {
                let drawn = _mm256_aesenclast_epi128(block, self.round_keys[14]);
                kept = unsafe { self.keep(drawn, words, kept) };
            }
        }
        kept
    }

    #[target_feature(enable = "aes,avx2,popcnt")]
    fn draw_narrow(&self, words: &mut [u64]) -> usize {
        let keys = self.round_keys.map(|key| _mm256_castsi256_si128(key));
        let (mut counter, mut kept) = (_mm_set_epi64x(self.modulus, self.counter), 0);
        for _ in 0..words.len() / (2 * VECTORS) {
            let mut blocks = [counter; VECTORS];
            for block in &mut blocks {
                *block = _mm_xor_si128(counter, keys[0]);
                counter = _mm_add_epi64(counter, _mm_set_epi64x(0, 1));
            }
            for &key in &keys[1..std::hint::black_box(14)] {
                for block in &mut blocks {
                    *block = _mm_aesenc_si128(*block, key);
                }
            }
            for &[low, high] in blocks.as_chunks().0 {
                let high = _mm_aesenclast_si128(high, keys[14]);
                let drawn = _mm256_set_m128i(high, _mm_aesenclast_si128(low, keys[14]));
                kept = unsafe { self.keep(drawn, words, kept) };
            }
        }
        kept
    }
}
