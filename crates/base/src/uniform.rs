//! Expands a public seed into uniform residues. Multiplying by a key whose mask is kept as a seed
//! spends most of its time here.

#[cfg(not(target_family = "wasm"))]
use crate::random::Stream;
#[cfg(target_family = "wasm")]
use crate::uniform_wasm::PublicStream as Stream;

/// Words are drawn in multiples of this.
const BATCH: usize = 32;

/// Rejection sampling: each word of AES-256 in counter mode, with the modulus as its nonce, is cut
/// to the modulus's bits, and dropped if it is too large. Stored files depend on this exact
/// procedure. Its time depends on the values, which are public.
pub struct Uniform {
    source: Source,
    modulus: u64,
    /// Drawn, and not yet handed out.
    spare: Vec<u64>,
}

enum Source {
    Portable(Box<Stream>),
    #[cfg(target_arch = "x86_64")]
    X86(Box<crate::uniform_x86::Sampler>),
}

impl Uniform {
    pub(crate) fn new(key: &[u8; 32], modulus: u64) -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(sampler) = crate::uniform_x86::Sampler::new(key, modulus) {
            return Self { source: Source::X86(Box::new(sampler)), modulus, spare: Vec::new() };
        }
        let source = Source::Portable(Box::new(Stream::keyed(key, modulus)));
        Self { source, modulus, spare: Vec::new() }
    }

    /// The next values.
    pub fn fill(&mut self, mut out: &mut [u64]) {
        while !out.is_empty() {
            // At most as many as stay in the first-level cache.
            let room = out.len().min(2048) / BATCH * BATCH;
            let filled = if !self.spare.is_empty() {
                let count = self.spare.len().min(out.len());
                out[..count].copy_from_slice(self.spare.drain(..count).as_slice());
                count
            } else if room > 0 {
                self.draw(&mut out[..room])
            } else {
                let mut batch = [0; BATCH];
                let kept = self.draw(&mut batch);
                self.spare.extend(&batch[..kept]);
                0
            };
            out = &mut out[filled..];
        }
    }

    /// Draws as many words as fit, moves those that are kept to the front, and counts them.
    fn draw(&mut self, words: &mut [u64]) -> usize {
        match &mut self.source {
            #[cfg(target_arch = "x86_64")]
            Source::X86(sampler) => sampler.draw(words),
            Source::Portable(stream) => {
                stream.fill(words);
                let (mask, mut kept) = (u64::MAX >> self.modulus.leading_zeros(), 0);
                for index in 0..words.len() {
                    let candidate = words[index] & mask;
                    words[kept] = candidate;
                    kept += usize::from(candidate < self.modulus);
                }
                kept
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::random::Seed;

    #[test]
    fn values_are_the_small_words_of_the_stream_however_they_are_asked_for() {
        let seed = Seed([5; 32]);
        for modulus in [3, 65537, (1 << 40) - (1 << 33), (1 << 50) - 27, (1 << 63) + 9] {
            let mut words = vec![0; 8000];
            seed.stream(modulus).fill(&mut words);
            let cut = words.iter().map(|word| word & (u64::MAX >> u64::leading_zeros(modulus)));
            let expected: Vec<u64> = cut.filter(|&word| word < modulus).take(3000).collect();
            for piece in [1, 7, 60, 128, 1000, 3000] {
                let (mut uniform, mut values) = (seed.uniform(modulus), vec![0; 3000]);
                values.chunks_mut(piece).for_each(|piece| uniform.fill(piece));
                assert_eq!(values, expected);
            }
        }
    }
}
