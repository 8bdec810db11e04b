//! An encrypted update, or a sum of updates. Both have one type, so sums can be added to each
//! other.

use std::borrow::Cow;

use tenfold_base::container::{Reader, Writer};
use tenfold_base::{Result, ensure, proto::UpdateBlock, random::Seed, threads};
use tenfold_ring::{Poly, Prime};

use crate::encrypt::write_blocks;
use crate::header::MAX_SEEDED;
use crate::masks::sum_masks;
use crate::{Header, fields};

#[derive(Clone)]
pub(crate) struct Block {
    pub body: Vec<u8>,
    /// The seeds of masks that are not expanded yet: for each such update, one for each ciphertext.
    seeds: Vec<u8>,
    /// For each ciphertext, the sum of the other updates' masks. Empty if there are none.
    pub masks: Vec<Poly>,
}

#[derive(Clone)]
pub struct Sum {
    pub header: Header,
    pub(crate) blocks: Vec<Block>,
}

pub(crate) fn pack_limbs(poly: &Poly, basis: &[Prime]) -> Vec<Vec<u8>> {
    basis.iter().zip(poly.limbs()).map(|(q, limb)| q.pack(limb)).collect()
}

/// The length of a block's packed body.
pub(crate) fn body_bytes(header: &Header, block: usize) -> usize {
    fields::packed_bytes(
        header.ciphertexts(block).map(|range| range.len()).sum(),
        header.scheme.width,
    )
}

impl Block {
    pub fn new(message: UpdateBlock, header: &Header, index: usize) -> Result<Self> {
        let (UpdateBlock { body, seeds, masks }, basis) = (message, header.scheme.basis());
        let count = header.ciphertexts(index).len();
        let summed = if header.has_masks() { count } else { 0 };
        ensure!(
            body.len() == body_bytes(header, index)
                && seeds.len() == size_of::<Seed>() * count * header.message.seeded as usize
                && masks.len() == summed * basis.len(),
            malformed,
            "a block has the wrong size"
        );
        let mut limbs = masks.into_iter();
        let mut mask = || {
            let limbs = basis.iter().zip(&mut limbs).map(|(q, limb)| q.unpack(limb, q.degree()));
            limbs.collect::<Result<_>>().map(Poly::new)
        };
        Ok(Self { body, seeds, masks: (0..summed).map(|_| mask()).collect::<Result<_>>()? })
    }
}

impl Sum {
    /// Reads the blocks that follow `header`. Memory is taken only as they arrive.
    pub fn read(header: Header, reader: &mut Reader) -> Result<Self> {
        let blocks = (0..header.blocks()).map(|index| Block::new(reader.take()?, &header, index));
        Ok(Self { blocks: blocks.collect::<Result<_>>()?, header })
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        writer.put(&self.header.message)?;
        let basis = self.header.scheme.basis();
        write_blocks(writer, self.blocks.len(), |index| {
            let Block { body, seeds, masks } = &self.blocks[index];
            let masks = masks.iter().flat_map(|mask| pack_limbs(mask, basis)).collect();
            Ok(UpdateBlock { body: body.clone(), seeds: seeds.clone(), masks })
        })
    }

    /// The whole mask of one ciphertext of a block.
    pub(crate) fn mask(&self, block: usize, index: usize) -> Cow<'_, Poly> {
        let (count, basis) = (self.header.ciphertexts(block).len(), self.header.scheme.basis());
        let Block { seeds, masks, .. } = &self.blocks[block];
        if seeds.is_empty() {
            return Cow::Borrowed(&masks[index]);
        }
        let seeds = seeds.as_chunks().0[index..].iter().step_by(count).map(|seed| Seed(*seed));
        let mut mask = sum_masks(seeds, basis);
        masks.get(index).into_iter().for_each(|summed| mask.add_assign(summed, basis));
        Cow::Owned(mask)
    }

    /// Replaces the seeds by the sum of their masks. If it is interrupted, nothing has changed.
    pub(crate) fn expand(&mut self) -> Result<()> {
        if self.header.message.seeded == 0 {
            return Ok(());
        }
        let masks = threads::try_map(self.blocks.len(), |block| {
            let count = self.header.ciphertexts(block).len();
            Ok((0..count).map(|index| self.mask(block, index).into_owned()).collect())
        })?;
        for (block, masks) in self.blocks.iter_mut().zip(masks) {
            (block.seeds, block.masks) = (Vec::new(), masks);
        }
        self.header.message.seeded = 0;
        Ok(())
    }

    /// Reserves room for all the seeds to come. Lists that grew between updates would fragment the
    /// heap.
    pub(crate) fn reserve_seeds(&mut self) {
        let most = self.header.scheme.settings.clients.min(MAX_SEEDED) as usize;
        for (index, block) in self.blocks.iter_mut().enumerate() {
            let bytes = most * size_of::<Seed>() * self.header.ciphertexts(index).len();
            block.seeds.reserve_exact(bytes.saturating_sub(block.seeds.len()));
        }
    }

    /// Adds ciphertexts of the same key and shape. The caller brings the header up to date.
    pub(crate) fn add_blocks(&mut self, others: &[Block]) {
        let scheme = &self.header.scheme;
        threads::for_each(&mut self.blocks, |index, block| {
            let other = &others[index];
            fields::add(&mut block.body, &other.body, scheme.width);
            block.seeds.extend(&other.seeds);
            if block.masks.is_empty() {
                return block.masks.clone_from(&other.masks);
            }
            for (mask, other) in block.masks.iter_mut().zip(&other.masks) {
                mask.add_assign(other, scheme.basis());
            }
        });
    }
}
