//! Several sums of plaintexts times the same ciphertexts, modulo one prime.

use tenfold_base::threads;
use tenfold_ring::{Limb, Prime, Start, Term};

/// All the sums are computed for this many words before any goes on, so that each ciphertext is
/// read from memory once. The tiles of 32 ciphertexts then take 256 kB of the cache.
const TILE_WORDS: usize = 512;

/// Each group has a term or more, and all plaintexts are of one length.
pub(crate) fn sums_of_products(prime: &Prime, groups: &[Vec<Term<2>>]) -> Vec<[Limb; 2]> {
    let degree = prime.degree();
    let stretch = degree / groups[0][0].shared.len();
    let len = if groups.len() > 1 { TILE_WORDS.max(stretch).min(degree) } else { degree };
    let mut sums = Vec::from_iter(groups.iter().map(|_| [(); 2].map(|()| Limb::scratch(degree))));
    let mut tiles = Vec::from_iter((0..degree / len).map(|_| Vec::with_capacity(groups.len())));
    for [body, mask] in &mut sums {
        let halves = body.chunks_mut(len).zip(mask.chunks_mut(len));
        tiles.iter_mut().zip(halves).for_each(|(tile, (body, mask))| tile.push([body, mask]));
    }
    threads::for_each(&mut tiles, |index, tile| {
        let (first, mut terms) = (index * len, Vec::new());
        for (outs, group) in tile.drain(..).zip(groups) {
            terms.clear();
            terms.extend(group.iter().map(|term| Term {
                shared: &term.shared[first / stretch..][..len / stretch],
                others: term.others.map(|other| &other[first..][..len]),
            }));
            prime.sum_products(outs, [Start::Zero; 2], &terms);
        }
    });
    sums
}
