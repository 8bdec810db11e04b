//! Bootstrapping's keys: one set serves every period that the recipe allows.

use std::sync::Arc;

use tenfold_base::container::{Reader, Writer};
use tenfold_base::{Result, ensure, memory, threads};
use tenfold_rlwe::{
    EvaluationKeys, KeyId, KeyShape, ModRaiseKeys, Params, Purpose, SecretKey, SwitchKey,
};

use super::Bootstrapper;

/// The keys of ModRaise, and the evaluation keys before and after it. Their masks stay seeded,
/// since expanding one takes little longer than reading it from memory.
pub struct BootstrapKeys {
    pub(super) mod_raise: ModRaiseKeys,
    pub(super) low: EvaluationKeys,
    pub(super) high: EvaluationKeys,
}

impl Bootstrapper {
    fn sides(&self) -> [&Arc<Params>; 2] {
        [&self.low, &self.high]
    }

    /// The keys that are needed before ModRaise, and those after it.
    fn shapes(&self) -> [Vec<KeyShape>; 2] {
        let (circuit, steps) = (&self.circuit, self.circuit.rotations());
        let mut shapes = [0, 1].map(|side| {
            let (params, digit_width) = (self.sides()[side], circuit.switching()[side].width);
            Vec::from_iter(steps[side].iter().map(|(&step, &limbs)| KeyShape {
                purpose: Purpose::rotation(step, params),
                limbs,
                digit_width,
            }))
        });
        shapes[1].push(KeyShape {
            purpose: Purpose::Relinearise,
            limbs: circuit.eval_mod_limbs,
            ..shapes[1][0]
        });
        shapes
    }

    fn total(&self, size: fn(&KeyShape, &Params) -> usize) -> usize {
        let mod_raise = [1, self.high.limbs()].map(|limbs| KeyShape {
            purpose: Purpose::Relinearise,
            limbs,
            digit_width: limbs,
        });
        let mod_raise = mod_raise.iter().zip([&self.lowest, &self.high]);
        let sides = self.shapes().into_iter().zip(self.sides());
        let others =
            sides.map(|(own, params)| memory::sum(own.iter().map(|key| size(key, params))));
        memory::sum(mod_raise.map(|(shape, params)| size(shape, params)).chain(others))
    }

    /// The size of the keys as they are sent, without framing.
    pub fn key_bytes(&self) -> usize {
        self.total(KeyShape::packed_bytes)
    }

    pub fn key_memory(&self) -> usize {
        self.total(KeyShape::half_bytes)
    }

    fn secrets(&self, secret: &SecretKey) -> [SecretKey; 2] {
        self.sides().map(|params| secret.on(params))
    }

    /// Hands over each key as it is made, with its side: 0 before ModRaise and 1 after.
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
        let [low, high] = sets;
        Ok(BootstrapKeys {
            mod_raise: ModRaiseKeys::generate(&secret.on(&self.lowest), &secrets[1])?,
            low,
            high,
        })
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
        ModRaiseKeys::generate(&secret.on(&self.lowest), &secrets[1])?.write(
            writer,
            &self.lowest,
            &self.high,
        )?;
        self.make(&secrets, |side, key| {
            made(key.shape.packed_bytes(self.sides()[side]));
            key.write(writer, self.sides()[side])
        })
    }

    pub fn write_keys(&self, keys: &BootstrapKeys, writer: &mut Writer) -> Result<()> {
        keys.mod_raise.write(writer, &self.lowest, &self.high)?;
        let sides = self.shapes().into_iter().zip([&keys.low, &keys.high]).zip(self.sides());
        for ((shapes, set), params) in sides {
            let mut keys = shapes.iter().filter_map(|shape| set.find(shape.purpose, shape.limbs));
            keys.try_for_each(|key| key.write(writer, params))?;
        }
        Ok(())
    }

    pub fn read_keys(&self, reader: &mut Reader, id: KeyId) -> Result<BootstrapKeys> {
        let mod_raise = ModRaiseKeys::read(reader, &self.lowest, &self.high)?;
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
        let [low, high] = sets;
        Ok(BootstrapKeys { mod_raise, low, high })
    }
}
