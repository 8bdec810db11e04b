//! Operations that move values: each is a sparse matrix, or a fold.

use tenfold_arrays::exact;
use tenfold_base::{Result, ensure};
use tenfold_circuits::linear::Entry;

use crate::array::Vector::{Exact, Real};
use crate::array::{TenfoldArray, count_of, shape_for};
use crate::calls::{Outcome, TenfoldStatus, create, given, slice, threaded};
use crate::plain::{TenfoldPlain, Words};

/// Planning takes some tens of bytes for each.
const MAX_TERMS: usize = 1 << 25;

fn check_terms(terms: usize) -> Result<usize> {
    ensure!(terms <= MAX_TERMS, Shape, "{terms} terms are beyond the limit of 2^25. Split them.");
    Ok(terms)
}

/// Term `i` adds a value to a place of the result: `term(i)` is that place and the value's. The
/// weights, if there are any, repeat along the terms.
unsafe fn transform(
    array: &TenfoldArray,
    terms: usize,
    term: impl Fn(usize) -> (usize, usize) + Sync,
    weights: Option<TenfoldPlain>,
    shape: Vec<usize>,
) -> Outcome<TenfoldArray> {
    let (terms, size) = ((0..check_terms(terms)?).map(&term), count_of(&shape)?);
    let vector = match &array.vector {
        Real(vector) => {
            let weights = weights.map_or(Ok(&[1.0][..]), |weights| unsafe { weights.reals() })?;
            let entry = |((row, column), &weight)| Entry { row, column, weight };
            Real(threaded(|| vector.transform(terms.zip(weights.iter().cycle()).map(entry), size))?)
        }
        Exact(vector) => {
            let (rows, columns): (Vec<_>, Vec<_>) =
                terms.map(|(row, column)| (row as u32, column as u32)).unzip();
            let apply = |weights: Option<exact::Plain>| {
                threaded(|| vector.transform(&rows, &columns, weights, size))
            };
            Exact(match weights {
                None => apply(None),
                Some(weights) => {
                    let once = unsafe { weights.words() }?;
                    check_terms(rows.len().saturating_mul(once.width))?;
                    let words = &once.words.repeat(rows.len() / weights.count);
                    apply(Some(Words { words, ..once }.plain()?))
                }
            }?)
        }
    };
    Ok(TenfoldArray { vector, shape })
}

/// NumPy's `array @ matrix`, for a plain matrix with a row for each place of the array's last axis.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_array_matmul(
    array: Option<&TenfoldArray>,
    matrix: TenfoldPlain,
    rows: usize,
    columns: usize,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    create(out, || {
        let array = given(array, "array")?;
        unsafe { shape_for(matrix.count, [rows, columns].as_ptr(), 2) }?;
        let shape = product_shape(&array.shape, rows, columns)?;
        let (terms, each) = (array.count().saturating_mul(columns), matrix.count);
        let term = move |i: usize| (i / each * columns + i % columns, i / columns);
        unsafe { transform(array, terms, term, Some(matrix), shape) }
    })
}

fn product_shape(shape: &[usize], rows: usize, columns: usize) -> Result<Vec<usize>> {
    ensure!(
        shape.last() == Some(&rows),
        Shape,
        "cannot take the matrix product of shapes {shape:?} and [{rows}, {columns}]. The array's \
         last axis must be as long as the matrix has rows."
    );
    Ok([&shape[..shape.len() - 1], &[columns]].concat())
}

/// The vector of the values at these row-major places: a slice, a transposition, a rotation or a
/// broadcast.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenfold_array_take(
    array: Option<&TenfoldArray>,
    places: *const usize,
    count: usize,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    create(out, || {
        let array = given(array, "array")?;
        let places = unsafe { slice(places, check_terms(count)?, "places") }?;
        check_places(places, array.count())?;
        unsafe { transform(array, count, |i| (i, places[i]), None, vec![count]) }
    })
}

fn check_places(places: &[usize], size: usize) -> Result<()> {
    let inside = places.iter().all(|&place| place < size);
    ensure!(inside, Shape, "a place is outside the array. Give places below {size}.");
    Ok(())
}

/// The sum of all values, as an array with no axes. It costs no depth.
#[unsafe(no_mangle)]
pub extern "C" fn tenfold_array_sum(
    array: Option<&TenfoldArray>,
    out: Option<&mut *mut TenfoldArray>,
) -> TenfoldStatus {
    create(out, || {
        let vector = match &given(array, "array")?.vector {
            Real(vector) => Real(threaded(|| vector.fold(1, 1))?),
            Exact(vector) => Exact(threaded(|| vector.fold(1, 1))?),
        };
        Ok(TenfoldArray { vector, shape: Vec::new() })
    })
}
