//! Bootstrapping's keys: one set serves every period up to the recipe's.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenfold_base::container::{Reader, Writer};
use tenfold_base::{Result, ensure, threads};
use tenfold_rlwe::{
    Bridge, EvaluationKeys, KeyId, KeyShape, Params, Purpose, SecretKey, SwitchKey,
};

use super::Bootstrapper;
use crate::linear::fold_steps;

/// Their masks stay seeded: making one again takes little longer than reading it from memory.
pub struct BootstrapKeys {
    pub(super) bridge: Bridge,
    pub(super) low: EvaluationKeys,
    pub(super) tall: EvaluationKeys,
}

impl Bootstrapper {
    fn sides(&self) -> [&Arc<Params>; 2] {
        [&self.low, &self.tall]
    }

    /// Below the bridge, and above it.
    fn shapes(&self) -> [Vec<KeyShape>; 2] {
        let (tower, columns) = (&self.tower, self.tall.degree() / 2);
        let mut steps = [BTreeSet::new(), fold_steps(columns, 2).collect()];
        for bits in 1..=tower.slots().ilog2() {
            for (steps, stages) in steps.iter_mut().zip(tower.stages(1 << bits)) {
                steps.extend(stages.iter().flat_map(|stage| stage.rotations(columns)));
            }
        }
        let mut shapes = [0, 1].map(|side| {
            let (params, digit_width) = (self.sides()[side], tower.switching()[side].width);
            let purposes =
                steps[side].iter().chain([&columns]).map(|&step| Purpose::rotation(step, params));
            Vec::from_iter(purposes.map(|purpose| KeyShape {
                purpose,
                limbs: params.limbs(),
                digit_width,
            }))
        });
        shapes[1].push(KeyShape {
            purpose: Purpose::Relinearise,
            limbs: tower.sine_limbs,
            ..shapes[1][0]
        });
        shapes
    }

    fn total(&self, size: fn(&KeyShape, &Params) -> usize) -> usize {
        let bridge = [1, self.tall.limbs()].map(|limbs| KeyShape {
            purpose: Purpose::Relinearise,
            limbs,
            digit_width: limbs,
        });
        let sides = self.shapes().into_iter().zip(bridge).zip(self.sides());
        sides
            .map(|((shapes, crossing), params)| {
                shapes.iter().chain([&crossing]).map(|shape| size(shape, params)).sum::<usize>()
            })
            .sum()
    }

    /// As sent, without framing.
    pub fn key_bytes(&self) -> usize {
        self.total(KeyShape::packed_bytes)
    }

    pub fn key_memory(&self) -> usize {
        self.total(KeyShape::half_bytes)
    }

    fn secrets(&self, secret: &SecretKey) -> [SecretKey; 2] {
        self.sides().map(|params| secret.on(params))
    }

    /// Hands over each key as it is made, with its side of the bridge.
    fn make(
        &self,
        secrets: &[SecretKey; 2],
        mut take: impl FnMut(usize, SwitchKey) -> Result<()>,
    ) -> Result<()> {
        for (side, shapes) in self.shapes().iter().enumerate() {
            for round in shapes.chunks(threads::width()) {
                let generate = |i: usize| SwitchKey::generate(&secrets[side], round[i]);
                threads::try_map(round.len(), generate)?
                    .into_iter()
                    .try_for_each(|key| take(side, key))?;
            }
        }
        Ok(())
    }

    pub fn generate_keys(&self, secret: &SecretKey) -> Result<BootstrapKeys> {
        let (secrets, mut sets) =
            (self.secrets(secret), [(); 2].map(|()| EvaluationKeys::new(secret.id())));
        self.make(&secrets, |side, key| {
            sets[side].share(&Arc::new(key), self.sides()[side]);
            Ok(())
        })?;
        let [low, tall] = sets;
        Ok(BootstrapKeys { bridge: Bridge::generate(&secrets[0], &secrets[1])?, low, tall })
    }

    /// Makes the keys as it writes them, so it never holds more than a few. `made` is told the
    /// size of each.
    pub fn stream_keys(
        &self,
        secret: &SecretKey,
        writer: &mut Writer,
        made: impl Fn(usize),
    ) -> Result<()> {
        let secrets = self.secrets(secret);
        Bridge::generate(&secrets[0], &secrets[1])?.write(writer, &self.low, &self.tall)?;
        self.make(&secrets, |side, key| {
            made(key.shape.packed_bytes(self.sides()[side]));
            key.write(writer, self.sides()[side])
        })
    }

    pub fn write_keys(&self, keys: &BootstrapKeys, writer: &mut Writer) -> Result<()> {
        keys.bridge.write(writer, &self.low, &self.tall)?;
        let sides = self.shapes().into_iter().zip([&keys.low, &keys.tall]).zip(self.sides());
        for ((shapes, set), params) in sides {
            let mut keys = shapes.iter().filter_map(|shape| set.find(shape.purpose, shape.limbs));
            keys.try_for_each(|key| key.write(writer, params))?;
        }
        Ok(())
    }

    pub fn read_keys(&self, reader: &mut Reader, id: KeyId) -> Result<BootstrapKeys> {
        let bridge = Bridge::read(reader, &self.low, &self.tall)?;
        let mut sets = [(); 2].map(|()| EvaluationKeys::new(id));
        for ((shapes, set), params) in self.shapes().into_iter().zip(&mut sets).zip(self.sides()) {
            for shape in shapes {
                let key = SwitchKey::read(reader, params)?;
                ensure!(
                    key.shape == shape,
                    malformed,
                    "a key is not the one that bootstrapping needs"
                );
                set.share(&Arc::new(key), params);
            }
        }
        let [low, tall] = sets;
        Ok(BootstrapKeys { bridge, low, tall })
    }
}
