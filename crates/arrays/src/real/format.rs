//! Real vectors in the file container.

use std::sync::Arc;

use tenfold_base::container::{Reader, Writer};
use tenfold_base::{Result, ensure, proto};
use tenfold_rlwe::{Ciphertext, Mask, Seeded};

use super::bounds::coarse;
use super::check::Check;
use super::{Bounds, Estimate, Interval, RealContext, RealVector};
use crate::check_size;
use crate::memory::reserve_vector;

impl RealVector {
    /// Writes its context without keys, then itself, then its checks. Its bounds are rounded
    /// outwards, since they depend on the plain operands.
    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        self.context.with_keyring(self.context.keyring().to_keyless())?.write(writer)?;
        let Bounds { estimate, range, error } = self.bounds;
        // Rounding must not take it outside an interval that is known anyway.
        let known =
            [Interval::around_zero(self.context.settings().bound)].into_iter().chain(self.stated);
        let known = known.map(|interval| interval.widened(coarse(error)));
        let range = known.filter(|known| known.holds(range)).fold(range.coarse(), Interval::within);
        writer.put(&proto::RealVector {
            size: self.size as u64,
            level: self.level as u32,
            scale: self.scale,
            magnitude: coarse(estimate.magnitude),
            noise: coarse(estimate.noise),
            drift: coarse(estimate.drift),
            range: Some(range.to_proto()),
            error: coarse(error),
            stated: self.stated.map(Interval::to_proto),
            checks: self.checks() as u32,
            moved: self.marks.moved,
            smooth: self.marks.smooth,
            converted: self.marks.converted,
        })?;
        self.write_ciphertexts(writer)?;
        self.marks.checks.iter().try_for_each(|check| check.write(writer))
    }

    pub(super) fn write_ciphertexts(&self, writer: &mut Writer) -> Result<()> {
        self.ciphertexts.iter().enumerate().try_for_each(
            |(index, Ciphertext { key, parts: [body, mask] })| {
                let mask = self
                    .seeds
                    .get(index)
                    .map_or_else(|| Mask::Explicit(mask.clone()), |seed| Mask::Seeded(*seed));
                Seeded { key: *key, body: body.clone(), mask }.write(writer, self.context.params())
            },
        )
    }

    pub fn read(reader: &mut Reader) -> Result<Self> {
        let context = RealContext::read(reader)?;
        let message: proto::RealVector = reader.take()?;
        let proto::RealVector { size, level, scale, magnitude, noise, drift, error, .. } = message;
        let estimate = Estimate { magnitude, noise, drift };
        let bounds = match Interval::from_proto(message.range)? {
            Some(range) => Bounds { estimate, range, error }.narrowed(range),
            None => {
                Estimate { magnitude: magnitude.min(context.settings().bound), ..estimate }.into()
            }
        };
        let mut vector =
            Self::read_ciphertexts(reader, &context, (size, level, scale))?.with_bounds(bounds)?;
        vector.stated = Interval::from_proto(message.stated)?;
        ensure!(
            vector.stated.is_none_or(|ends| ends.low < ends.high && ends.magnitude().is_finite()),
            malformed,
            "a stated interval is empty or endless"
        );
        (vector.marks.moved, vector.marks.smooth) = (message.moved.min(2), message.smooth);
        vector.marks.converted = message.converted;
        for _ in 0..message.checks {
            let check = Check::read(reader, &context)?;
            vector.marks.checks.insert(check.name(), check);
        }
        Ok(vector)
    }

    /// A vector of this size, level and scale, of whose values nothing is set yet.
    pub(super) fn read_ciphertexts(
        reader: &mut Reader,
        context: &Arc<RealContext>,
        (size, level, scale): (u64, u32, f64),
    ) -> Result<Self> {
        ensure!(level as usize <= context.depth(), malformed, "a vector is above the top level");
        let (size, limbs) =
            (usize::try_from(size).unwrap_or(usize::MAX), context.limbs(level as usize));
        let count = check_size(size, limbs, context.keyring())?.ciphertexts;
        // Memory is asked for as ciphertexts arrive, so a false size is found out first.
        let seeded = (0..count).map(|_| {
            reserve_vector(limbs * context.params().degree() * 16)?;
            Seeded::read(reader, context.keyring().id(), limbs, context.params())
        });
        Self::from_seeded(context, size, scale, Estimate::ZERO, seeded.collect::<Result<_>>()?)
    }
}
