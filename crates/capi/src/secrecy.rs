//! Encrypting and decrypting arrays.

use tenfold_base::{ErrorKind, Result, ensure};

use crate::array::{TenfoldArray, Vector, mixed_schemes, shape_for};
use crate::calls::{TenfoldStatus, check_span, create, given, guarded, misuse, threaded};
use crate::context::TenfoldContext;
use crate::plain::{TenfoldPlain, checked_width};

fn check_room(array: &TenfoldArray, count: usize) -> Result<()> {
    let size = array.count();
    ensure!(count == size, Shape, "the array has {size} values, not {count}. Give room for those.");
    Ok(())
}

/// Each integer of `from` words, in `to` words.
fn resized(words: &[u64], from: usize, to: usize) -> Result<Vec<u64>> {
    let sign = |value: &[u64]| (value[value.len() - 1] as i64 >> 63) as u64;
    let (mut resized, mut lost) = (Vec::with_capacity(words.len() / from * to), 0);
    for value in words.chunks_exact(from) {
        let (kept, dropped) = value.split_at(from.min(to));
        lost = dropped.iter().fold(lost, |lost, word| lost | (word ^ sign(kept)));
        resized.extend(kept.iter().copied().chain(std::iter::repeat(sign(kept))).take(to));
    }
    ensure!(lost == 0, Range, "a result does not fit a width of {to}. Give a width of {from}.");
    Ok(resized)
}

/// Encrypts `values` in a shape of `rank` axes. With none, `shape` may be null and there is one
/// value. Integers have exactly the context's decimals.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_context_encrypt(
    context: Option<&TenfoldContext>,
    values: TenfoldPlain,
    shape: *const usize,
    rank: usize,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    create(out, || {
        let context = given(context, "context")?;
        let shape = unsafe { shape_for(values.count, shape, rank) }?;
        let vector = match context {
            TenfoldContext::Real(context) => {
                let values = unsafe { values.reals() }?;
                Vector::Real(threaded(|| context.encrypt(values))?)
            }
            TenfoldContext::Exact(context) => {
                let plain = unsafe { values.words() }?.plain()?;
                let (has, needs) = (plain.decimals, context.settings().decimals());
                if has != needs {
                    let text = format!("the values have {has} decimals. Give them {needs}.");
                    return Err(ErrorKind::Range.error(text).into());
                }
                Vector::Exact(threaded(|| context.encrypt(plain.values))?)
            }
        };
        Ok(TenfoldArray { vector, shape })
    })
}

/// Writes all `count` values of a real array. Unless `share` is set, show them to nobody who holds
/// the encrypted array: the two together give away the key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_context_decrypt_reals(
    context: Option<&TenfoldContext>,
    array: Option<&TenfoldArray>,
    share: bool,
    count: usize,
    out: *mut f64,
) -> TenfoldStatus {
    guarded(|| {
        let (context, array) = (given(context, "context")?, given(array, "array")?);
        let Vector::Real(vector) = &array.vector else {
            return Err(misuse("the array is exact. Use tenfold_context_decrypt_integers."));
        };
        let TenfoldContext::Real(context) = context else { return Err(mixed_schemes().into()) };
        check_room(array, count)?;
        check_span(out, count, "out")?;
        let values =
            threaded(|| if share { context.share(vector, None) } else { context.decrypt(vector) })?;
        unsafe { out.copy_from_nonoverlapping(values[..count].as_ptr(), count) };
        Ok(())
    })
}

/// Writes all `count` values of an exact array, each in `width` words, or fails if one does not
/// fit. `decimals` gets how many of their digits are decimals, and may be null only if none are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_context_decrypt_integers(
    context: Option<&TenfoldContext>,
    array: Option<&TenfoldArray>,
    count: usize,
    width: usize,
    out: *mut i64,
    decimals: Option<&mut u32>,
) -> TenfoldStatus {
    guarded(|| {
        let (context, array) = (given(context, "context")?, given(array, "array")?);
        let Vector::Exact(vector) = &array.vector else {
            return Err(misuse("the array is real. Use tenfold_context_decrypt_reals."));
        };
        let TenfoldContext::Exact(context) = context else { return Err(mixed_schemes().into()) };
        if decimals.is_none() && vector.decimals() > 0 {
            return Err(misuse("the array is fixed-point, and `decimals` is null. Ask for them."));
        }
        let width = checked_width(width)?;
        check_room(array, count)?;
        check_span(out, count.saturating_mul(width), "out")?;
        let (words, found) = threaded(|| context.decrypt(vector))?;
        let words = resized(&words, found, width)?;
        unsafe { out.copy_from_nonoverlapping(words.as_ptr().cast(), words.len()) };
        decimals.into_iter().for_each(|decimals| *decimals = vector.decimals());
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_change_width_only_if_they_fit() {
        for value in [0, -1, i64::MAX.into(), i64::MIN.into(), 1 << 63, -(1 << 63) - 1, 1i128 << 64]
        {
            let wide = [value as u64, (value >> 64) as u64];
            let narrow = i64::try_from(value).ok().map(|value| vec![value as u64]);
            assert_eq!(resized(&wide, 2, 1).ok(), narrow);
            narrow.iter().for_each(|narrow| assert_eq!(resized(narrow, 1, 2).unwrap(), wide));
        }
    }
}
