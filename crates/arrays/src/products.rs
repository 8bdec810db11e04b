//! Plans of products of two encrypted tensors, made and run only if they fit in memory.

use tenfold_base::memory::product;
use tenfold_base::{Result, ensure};
use tenfold_circuits::product::{Product, ProductPlan, Setting};
use tenfold_circuits::tensor::TensorLayout;
use tenfold_rlwe::{EvaluationKeys, Purpose};

use crate::Keyring;
use crate::memory::reserve;

const WHAT: &str = "this product of encrypted arrays";
const FIX: &str = "Multiply smaller pieces, or use less depth.";

/// A product, and where its values lie. The operands hold zero wherever they hold no element.
#[derive(Clone, Copy)]
pub struct PlacedProduct<'a> {
    pub product: &'a Product,
    pub operands: [&'a TensorLayout; 2],
    pub result: &'a TensorLayout,
}

impl PlacedProduct<'_> {
    /// For vectors of these sizes. See [`Product::plan`].
    pub(crate) fn plan(
        self,
        sizes: [usize; 2],
        keyring: &Keyring,
        suits: impl Fn(&ProductPlan) -> bool,
    ) -> Result<ProductPlan> {
        let Self { product, operands, result } = self;
        let fits = |side: usize| operands[side].size() == sizes[side];
        ensure!(
            fits(0) && fits(1),
            Shape,
            "the layouts of a product are not those of its operands. Give theirs."
        );
        let degree = keyring.params().degree();
        let setting = Setting {
            operands,
            result,
            degree,
            ring_degree: degree,
            zero_padded: true,
            scheduled: false,
            exact: keyring.slots() == degree,
            reserve: &|bytes| reserve(bytes, WHAT, FIX),
        };
        product.plan(setting, suits)
    }
}

/// The keys to run a plan on up to `limbs` limbs, if it fits in memory with them.
pub(crate) fn keys(plan: &ProductPlan, limbs: usize, keyring: &Keyring) -> Result<EvaluationKeys> {
    let params = keyring.params();
    let bytes = product([plan.working_ciphertexts(), limbs, params.degree(), 16]);
    reserve(bytes, WHAT, FIX)?;
    let (products, rotations) =
        (keyring.for_products()?, keyring.for_rotations(plan.keys(), limbs)?);
    // Another thread may have replaced the keyring's keys between the two.
    let mut keys = EvaluationKeys::clone(&rotations);
    products.find(Purpose::Relinearise, limbs).into_iter().for_each(|key| keys.share(key, params));
    reserve(bytes, WHAT, FIX).map(|()| keys)
}
