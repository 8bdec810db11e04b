//! The public part of an update or a sum: its key, round, tensors and contributors.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use tenfold_base::container::{Kind, Reader};
use tenfold_base::proto::{Receipt, UpdateHeader, UpdateTensor};
use tenfold_base::{Error, ErrorKind, Result, ensure};
use tenfold_rlwe::KeyId;

use crate::terms::check_bound;
use crate::{MAX_REFRESHES, Scheme};

/// Coefficients in one message: a multiple of every degree, and small enough to stay in cache.
pub(crate) const BLOCK: usize = 1 << 15;
/// The first few coefficients of an update each hold its weight. The copies agree only if
/// decryption went right.
pub(crate) const WEIGHT_COPIES: usize = 4;
/// A sum keeps the seeds of up to this many updates. More would take more room than the sum of
/// their masks.
pub(crate) const MAX_SEEDED: u32 = 1024;
const MAX_VALUES: u64 = 1 << 32;
const MAX_TENSORS: usize = 1 << 16;
const MAX_AXES: usize = 32;
const MAX_CLIENT_BYTES: usize = 256;
const CONTAINERS: [&str; 4] = ["dict", "list", "tuple", "array"];
const BY_LABEL: &str = " by label";
const FLOATS: [&str; 4] = ["float16", "bfloat16", "float32", "float64"];
const INTEGERS: [&str; 9] =
    ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"];

#[derive(Clone)]
pub struct Header {
    pub scheme: Arc<Scheme>,
    pub message: UpdateHeader,
    /// The coefficient at which each tensor starts, and then the end of the last.
    starts: Vec<usize>,
}

pub(crate) fn is_integer(tensor: &UpdateTensor) -> bool {
    INTEGERS.contains(&&tensor.dtype[..])
}

/// What must be equal in all the updates of a sum. Labels must be too, where there are any.
pub(crate) fn outline(tensor: &UpdateTensor) -> UpdateTensor {
    let UpdateTensor { name, shape, dtype, bound, .. } = tensor;
    let (name, shape, dtype) = (name.clone(), shape.clone(), dtype.clone());
    UpdateTensor { name, shape, dtype, bound: *bound, ..Default::default() }
}

/// Whether two tensors' values correspond. Labelled values are sorted by label, so they correspond
/// to unlabelled ones only if sorting moved none.
fn line_up(left: &UpdateTensor, right: &UpdateTensor) -> bool {
    let either = |test: fn(&UpdateTensor) -> bool| test(left) || test(right);
    (either(|t| t.labels.is_empty()) || left.labels == right.labels)
        && !(either(|t| t.labels.is_empty() || t.partly_labelled) && either(is_reordered))
}

fn is_reordered(tensor: &UpdateTensor) -> bool {
    !tensor.label_order.is_empty() || tensor.mixed_order
}

/// Brings a sum's labels up to date with those of an update that was added to it.
pub(crate) fn merge_labels(sum: &mut UpdateHeader, added: Vec<UpdateTensor>) {
    for (ours, theirs) in sum.tensors.iter_mut().zip(added) {
        ours.mixed_order |= theirs.mixed_order || ours.label_order != theirs.label_order;
        ours.partly_labelled |=
            theirs.partly_labelled || ours.labels.is_empty() != theirs.labels.is_empty();
        if ours.labels.is_empty() {
            ours.labels = theirs.labels;
        }
    }
    if sum.tensors.iter().any(is_reordered) && !sum.container.ends_with(BY_LABEL) {
        sum.container.push_str(BY_LABEL);
    }
}

/// How errors name an update.
pub(crate) fn describe(receipts: &[Receipt]) -> String {
    match receipts {
        [only] if only.client.is_empty() => "the update".into(),
        [only] => format!("the update of client {:?}", only.client),
        _ => format!("the sum of {} updates", receipts.len()),
    }
}

fn count_values(tensor: &UpdateTensor) -> Result<u64> {
    let (name, dtype, shape) = (&tensor.name, &tensor.dtype, &tensor.shape);
    ensure!(
        FLOATS.contains(&&dtype[..]) || is_integer(tensor),
        Format,
        "tensor {name:?} holds {dtype} values. Give floats, integers or booleans."
    );
    check_bound(tensor.bound, name)?;
    // An empty tensor's other axes are limited too, since NumPy refuses a shape whose other axes
    // overflow.
    let size = shape.iter().fold(1u64, |size, &axis| size.saturating_mul(axis.max(1)));
    ensure!(
        shape.len() <= MAX_AXES && size <= MAX_VALUES,
        Shape,
        "tensor {name:?} has over {MAX_AXES} axes or 2**32 values. Split it."
    );
    Ok(if shape.contains(&0) { 0 } else { size })
}

impl Header {
    pub(crate) fn new(scheme: Arc<Scheme>, message: UpdateHeader) -> Result<Self> {
        let (tensors, receipts) = (&message.tensors, &message.receipts);
        ensure!(
            (1..=MAX_TENSORS).contains(&tensors.len()),
            Shape,
            "the update has {} tensors. Give from 1 to {MAX_TENSORS}.",
            tensors.len()
        );
        let (mut starts, mut total) = (vec![WEIGHT_COPIES], 0);
        for tensor in tensors {
            total += count_values(tensor)?;
            ensure!(total <= MAX_VALUES, Shape, "the update has over 2**32 values. Split it.");
            starts.push(WEIGHT_COPIES + total as usize);
        }
        ensure!(
            receipts.iter().all(|receipt| receipt.client.len() <= MAX_CLIENT_BYTES),
            Range,
            "the client's name is over {MAX_CLIENT_BYTES} bytes long. Give a shorter one."
        );
        let container = message.container.strip_suffix(BY_LABEL).unwrap_or(&message.container);
        let positions: BTreeSet<_> = tensors.iter().map(|tensor| tensor.position).collect();
        ensure!(
            tensors.is_sorted_by(|a, b| a.name < b.name)
                && positions.into_iter().eq(0..tensors.len() as u32)
                && CONTAINERS.contains(&container)
                && (container != "array" || tensors.len() == 1),
            malformed,
            "the tensors are out of order"
        );
        let count = receipts.len() as u32;
        let (seeded, refreshes) =
            if scheme.is_threshold() { (0, MAX_REFRESHES) } else { (count.min(MAX_SEEDED), 0) };
        let ids: BTreeSet<_> = receipts.iter().map(|receipt| &receipt.update_id).collect();
        ensure!(
            (1..=scheme.settings.clients).contains(&count)
                && (ids.len() == receipts.len() && ids.iter().all(|id| id.len() == 16))
                && (message.seeded <= seeded && message.refreshes <= refreshes),
            malformed,
            "the count of updates is impossible"
        );
        KeyId::from_bytes(&message.key_id)?;
        Ok(Self { scheme, message, starts })
    }

    /// Reads and checks a header. If it has the settings of `known`, the parameters are not chosen
    /// again.
    pub fn read(reader: &mut Reader, known: Option<&Arc<Scheme>>) -> Result<Self> {
        reader.expect(Kind::Update)?;
        let message: UpdateHeader = reader.take()?;
        let settings = message.settings.unwrap_or_default();
        let known = known.filter(|scheme| scheme.settings == settings).cloned();
        let header = known.map_or_else(|| Scheme::new(settings), Ok);
        header.and_then(|scheme| Self::new(scheme, message)).map_err(|error| match error.kind() {
            ErrorKind::Range | ErrorKind::Shape => Error::malformed("its settings are impossible"),
            _ => error,
        })
    }

    /// How many updates are in the sum.
    pub fn count(&self) -> usize {
        self.message.receipts.len()
    }

    pub(crate) fn has_masks(&self) -> bool {
        (self.message.seeded as usize) < self.count()
    }

    pub(crate) fn coefficients(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    pub(crate) fn blocks(&self) -> usize {
        self.coefficients().div_ceil(BLOCK)
    }

    /// The coefficients of each ciphertext of a block.
    pub(crate) fn ciphertexts(&self, block: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
        let (degree, end) = (self.scheme.degree(), self.coefficients().min((block + 1) * BLOCK));
        (block * BLOCK..end).step_by(degree).map(move |start| start..end.min(start + degree))
    }

    /// For each tensor that meets `range`: its index, which of its values do, and where in the range.
    pub(crate) fn overlaps(
        &self,
        range: Range<usize>,
    ) -> impl Iterator<Item = (usize, Range<usize>, Range<usize>)> {
        let first = self.starts[1..].partition_point(|&end| end <= range.start);
        let spans = (first..).zip(self.starts[first..].windows(2));
        spans.take_while(move |(_, span)| span[0] < range.end).map(move |(index, span)| {
            let (from, to) = (span[0].max(range.start), span[1].min(range.end));
            (index, from - span[0]..to - span[0], from - range.start..to - range.start)
        })
    }

    pub(crate) fn check_key(&self, id: &[u8], scheme: Option<&Scheme>) -> Result<()> {
        ensure!(
            self.message.key_id == id && scheme.is_none_or(|s| s.settings == self.scheme.settings),
            KeyMismatch,
            "{} was encrypted under another key. Use one key for a whole round; after a rotation, \
             give everyone the new one.",
            describe(&self.message.receipts)
        );
        Ok(())
    }

    /// Checks that a key may open this sum.
    pub(crate) fn check_openable(&self, id: KeyId, scheme: &Scheme) -> Result<()> {
        self.check_key(&id.0, Some(scheme))?;
        let (count, least) = (self.count(), scheme.settings.min_clients as usize);
        ensure!(
            count >= least,
            Security,
            "the sum holds {count} of the {least} updates that the key's min_clients asks for. \
             Aggregate more, or skip this round."
        );
        Ok(())
    }

    pub(crate) fn check_model(&self, sum: &Self) -> Result<()> {
        let (ours, theirs) = (&self.message, &sum.message);
        let show = |tensor: Option<&UpdateTensor>| match tensor {
            Some(t) => format!("{:?} ({} {:?}, bound {})", t.name, t.dtype, t.shape, t.bound),
            None => "no more tensors".into(),
        };
        let fields =
            |message: &'_ UpdateHeader, index: usize| message.tensors.get(index).map(outline);
        for index in 0..ours.tensors.len().max(theirs.tensors.len()) {
            ensure!(
                fields(ours, index) == fields(theirs, index),
                Shape,
                "{} is of another model shape: it has {} where the sum has {}. Give updates with \
                 the same names, shapes and dtypes.",
                describe(&ours.receipts),
                show(ours.tensors.get(index)),
                show(theirs.tensors.get(index))
            );
            ensure!(
                line_up(&ours.tensors[index], &theirs.tensors[index]),
                Shape,
                "{} has other labels in tensor {:?} than the sum. Give every client's Series or \
                 frame the same labels, in any order, or give them all as plain arrays.",
                describe(&ours.receipts),
                ours.tensors[index].name
            );
        }
        Ok(())
    }
}
