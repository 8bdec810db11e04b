//! An update is its quantised values, added to encryptions of zero.

use std::sync::Arc;

use tenfold_base::container::{Kind, Writer};
use tenfold_base::pool::Precompute;
use tenfold_base::proto::{Receipt, UpdateBlock, UpdateHeader, UpdateTensor};
use tenfold_base::random::{self, Stream};
use tenfold_base::{Result, ensure, threads};
use tenfold_ring::Limb;
use tenfold_rlwe::KeyId;
use zeroize::Zeroizing;

use crate::header::{BLOCK, WEIGHT_COPIES};
use crate::quantise::Quantiser;
use crate::{Header, Terms, Values, fields};

/// One ciphertext of zero, in the form in which it is sent.
pub struct Zero {
    /// The body, modulo `2^width`. It is secret: subtracting it from the update would give the
    /// values.
    pub(crate) body: Zeroizing<Limb>,
    /// A shared key's mask.
    pub(crate) seed: Option<random::Seed>,
    /// A threshold key's mask, as packed limbs.
    pub(crate) mask: Vec<Vec<u8>>,
}

pub struct Update<'a> {
    /// Sorted by name.
    pub tensors: Vec<(UpdateTensor, Values<'a>)>,
    pub container: String,
    pub torch: bool,
    pub round: u64,
    pub client: String,
    pub weight: u64,
    pub clip: bool,
}

/// Either kind of key.
pub trait Encrypt: Precompute<Zero = Zero> {
    fn terms(&self) -> &Terms;
    fn id(&self) -> KeyId;

    /// How many zeros an update of so many values takes.
    fn zeros_for(&self, values: usize) -> usize {
        values.saturating_add(WEIGHT_COPIES).div_ceil(self.terms().scheme.degree())
    }

    /// An update that is refused takes nothing from the pool.
    fn encrypt(&self, update: &Update) -> Result<Vec<u8>> {
        let header = update.header(self.terms(), self.id())?;
        // Enough room for nearly any update. Moving a buffer as it grows would add a tenth to the
        // time.
        let scheme = &header.scheme;
        let limbs = scheme.basis().iter().filter(|_| scheme.is_threshold());
        let bits = scheme.width + 1 + limbs.map(|q| q.bits()).sum::<u32>();
        let mut bytes = Vec::with_capacity((header.coefficients() + BLOCK) * bits as usize / 8);
        let mut writer = Writer::new(&mut bytes, Kind::Update)?;
        writer.put(&header.message)?;
        write_blocks(&mut writer, header.blocks(), |block| {
            update.encrypt_block(&header, block, || self.zero())
        })?;
        drop(writer);
        Ok(bytes)
    }
}

/// Makes the blocks on all threads, and holds only a few for each.
pub(crate) fn write_blocks(
    writer: &mut Writer,
    count: usize,
    make: impl Fn(usize) -> Result<UpdateBlock> + Sync,
) -> Result<()> {
    let batch = if threads::width() == 1 { 1 } else { 8 * threads::width() };
    (0..count).step_by(batch).try_for_each(|first| {
        let blocks = threads::try_map(batch.min(count - first), |index| make(first + index))?;
        blocks.iter().try_for_each(|block| writer.put(block))
    })
}

impl Update<'_> {
    fn header(&self, terms: &Terms, id: KeyId) -> Result<Header> {
        let (scheme, weight) = (&terms.scheme, self.weight);
        let max_weight = u64::from(scheme.settings.max_weight);
        ensure!(
            (1..=max_weight).contains(&weight),
            Range,
            "the weight is not from 1 to the key's max_weight of {max_weight}. Count samples in \
             larger units, or use a key with a larger max_weight."
        );
        let update_id = random::from_os::<16>()?.into();
        let message = UpdateHeader {
            settings: Some(scheme.settings),
            key_id: id.0.into(),
            round: self.round,
            container: self.container.clone(),
            torch: self.torch,
            tensors: self.tensors.iter().map(|(tensor, _)| tensor.clone()).collect(),
            receipts: vec![Receipt { update_id, client: self.client.clone() }],
            seeded: u32::from(!scheme.is_threshold()),
            refreshes: 0,
        };
        let header = Header::new(Arc::clone(scheme), message)?;
        for (tensor, values) in &self.tensors {
            ensure!(
                values.count() as u64 == tensor.shape.iter().product(),
                Shape,
                "tensor {:?} does not have as many values as its shape. Give them all.",
                tensor.name
            );
            values.check(tensor, self.clip)?;
        }
        Ok(header)
    }

    fn encrypt_block(
        &self,
        header: &Header,
        index: usize,
        zero: impl Fn() -> Result<Zero>,
    ) -> Result<UpdateBlock> {
        let (scheme, mut block) = (&header.scheme, UpdateBlock::default());
        block.body.reserve(fields::packed_bytes(BLOCK, scheme.width));
        let (weight, mut stream) = (self.weight as u32, Stream::fresh()?);
        let mut dither = Zeroizing::new(Limb::scratch(scheme.degree() / 2));
        for range in header.ciphertexts(index) {
            let Zero { mut body, seed, mask } = zero()?;
            stream.fill(&mut dither[..range.len().div_ceil(2)]);
            let dither: &[i32] = bytemuck::cast_slice(&dither);
            if range.start == 0 {
                body[..WEIGHT_COPIES]
                    .iter_mut()
                    .for_each(|copy| *copy += self.weight << scheme.gap);
            }
            for (tensor, from, to) in header.overlaps(range.clone()) {
                let (tensor, values) = &self.tensors[tensor];
                let quantiser = Quantiser::new(tensor, scheme);
                quantiser.add(&mut body[to.clone()], (*values, from), &dither[to], weight);
            }
            fields::pack(&body[..range.len()], scheme.width, &mut block.body);
            block.seeds.extend(seed.iter().flat_map(|seed| seed.0));
            block.masks.extend(mask);
        }
        Ok(block)
    }
}
