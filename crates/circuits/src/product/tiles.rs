//! Many sums of masks times the same few ciphertexts.
//!
//! The sums share their masks and their ciphertexts in no regular pattern, so they make no blocks
//! of a matrix. They only advance together, so that each ciphertext is read from memory once.

use tenfold_base::threads;
use tenfold_ring::{Limb, Poly, Prime, Start, Term};
use tenfold_rlwe::Ciphertext;

/// All the sums are computed for this many words before any goes on. The tiles of 128 ciphertexts
/// then take 512 kB of the cache.
const TILE_WORDS: usize = 256;

type Terms<'a> = Vec<(&'a Poly, &'a Ciphertext)>;

/// Each group has a term or more, and all plaintexts are of one length.
pub(super) fn sums_of_products(groups: &[Terms], basis: &[Prime]) -> Vec<Ciphertext> {
    let rows = threads::map(basis.len(), |limb| of_limb(groups, limb, &basis[limb]));
    let mut rows = Vec::from_iter(rows.into_iter().map(Vec::into_iter));
    let gather = |group: &Terms| Ciphertext {
        key: group[0].1.key,
        parts: Poly::from_rows(rows.iter_mut().filter_map(Iterator::next).collect()),
    };
    groups.iter().map(gather).collect()
}

fn of_limb(groups: &[Terms], limb: usize, prime: &Prime) -> Vec<[Limb; 2]> {
    let degree = prime.degree();
    let stretch = degree / groups[0][0].0.width();
    let len = TILE_WORDS.max(stretch).min(degree);
    let whole = groups.iter().map(|group| {
        Vec::from_iter(
            group
                .iter()
                .map(|(plain, own)| (&plain[limb], &own.parts[0][limb], &own.parts[1][limb])),
        )
    });
    let whole = Vec::from_iter(whole);
    let mut sums = Vec::from_iter(groups.iter().map(|_| [degree; 2].map(Limb::scratch)));
    let mut tiles = Vec::from_iter((0..degree / len).map(|_| Vec::with_capacity(groups.len())));
    for [body, mask] in &mut sums {
        let halves = body.chunks_mut(len).zip(mask.chunks_mut(len));
        tiles.iter_mut().zip(halves).for_each(|(tile, (body, mask))| tile.push([body, mask]));
    }
    threads::for_each(&mut tiles, |index, tile| {
        let (first, mut terms) = (index * len, Vec::new());
        let (short, long) = (first / stretch..(first + len) / stretch, first..first + len);
        for (outs, group) in tile.drain(..).zip(&whole) {
            terms.clear();
            terms.extend(group.iter().map(|(plain, body, mask)| Term {
                shared: &plain[short.clone()],
                others: [&body[long.clone()], &mask[long.clone()]],
            }));
            prime.sum_products(outs, [Start::Zero; 2], &terms);
        }
    });
    sums
}
