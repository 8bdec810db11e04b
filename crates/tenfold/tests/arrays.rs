//! Shaped arrays, held against loops over plain numbers.

use tenfold::array::{Array, Context, ExactSettings, Plain, RealSettings, Rotations};
use tenfold::{ErrorKind, Loaded, Passphrase, Result};

/// Small integers with a shape, which either scheme can take.
struct Table {
    shape: Vec<usize>,
    values: Vec<i64>,
    reals: Vec<f64>,
}

impl Table {
    /// `value` gets each element's row and column.
    fn new(rows: usize, columns: usize, value: impl Fn(usize, usize) -> i64) -> Self {
        let values = Vec::from_iter((0..rows * columns).map(|i| value(i / columns, i % columns)));
        let reals = values.iter().map(|&value| value as f64).collect();
        Self { shape: vec![rows, columns], values, reals }
    }

    fn shaped(self, shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), ..self }
    }

    fn plain(&self, context: &Context) -> Result<Plain<'_>> {
        match context {
            Context::Real(_) => Plain::from(&self.reals[..]),
            Context::Exact(_) => Plain::from(&self.values[..]),
        }
        .reshape(&self.shape)
    }

    /// The array decrypts to it, also once it has been stored.
    #[track_caller]
    fn check(&self, context: &Context, array: Result<Array>) -> Result<()> {
        let array = Array::load(&array?.to_bytes()?, context)?;
        let found = context.decrypt(&array)?;
        assert_eq!(found.shape(), self.shape);
        match found.reals() {
            Ok(reals) => {
                let near = |(a, b): (&f64, &f64)| (a - b).abs() <= array.error().min(1e-3);
                assert!(reals.iter().zip(&self.reals).all(near), "{reals:?}");
            }
            Err(_) => assert_eq!(found.integers()?, self.values),
        }
        Ok(())
    }
}

fn a(row: usize, column: usize) -> i64 {
    (7 * row + 3 * column) as i64 % 5 - 2
}

fn b(row: usize, column: usize) -> i64 {
    (row + 4 * column) as i64 % 7 - 3
}

fn contexts() -> Result<[Context; 2]> {
    let exact = ExactSettings { depth: 2, bound: 100u32.into(), ..Default::default() };
    Ok([Context::real(&RealSettings::default())?, Context::exact(&exact)?])
}

#[test]
fn operations_agree_with_loops_in_every_packing() -> Result<()> {
    let (left, row, matrix) = (Table::new(3, 2, a), Table::new(1, 2, b), Table::new(2, 3, b));
    let (row, column) = (row.shaped(&[2]), Table::new(3, 1, b));
    for context in &contexts()? {
        let encrypted = |table: &Table| context.encrypt(table.plain(context)?);
        let two = Table::new(1, 1, |_, _| 2).shaped(&[]);
        for x in [encrypted(&left)?, context.encrypt_batch(left.plain(context)?, 0)?] {
            let check = |result, value: fn(usize, usize) -> i64| {
                Table::new(3, 2, value).check(context, result)
            };
            check(x.subtract(&encrypted(&row)?), |i, j| a(i, j) - b(0, j))?;
            check(x.add(&encrypted(&left)?.negate()?), |_, _| 0)?;
            check(encrypted(&two)?.multiply(&x), |i, j| 2 * a(i, j))?;
            check(x.add_plain(column.plain(context)?), |i, j| a(i, j) + b(i, 0))?;
            check(x.multiply_plain(row.plain(context)?), |i, j| a(i, j) * b(0, j))?;
            let outer = encrypted(&column)?.multiply_plain(row.plain(context)?);
            check(outer, |i, j| b(i, 0) * b(0, j))?;

            let product = Table::new(3, 3, |i, j| a(i, 0) * b(0, j) + a(i, 1) * b(1, j));
            product.check(context, x.matmul_plain(matrix.plain(context)?))?;
            product.check(context, x.matmul(&encrypted(&matrix)?))?;
            Table::new(2, 3, |i, j| a(j, i)).check(context, x.transpose())?;
            Table::new(3, 2, a).shaped(&[2, 3]).check(context, x.reshape(&[2, 3]))?;
            let taken = Table::new(2, 1, |i, _| [a(2, 1), a(1, 0)][i]).shaped(&[2]);
            taken.check(context, x.take(&[5, 2]))?;

            let down = Table::new(1, 2, |_, j| (0..3).map(|i| a(i, j)).sum()).shaped(&[2]);
            down.check(context, x.sum_axis(0))?;
            let across = Table::new(3, 1, |i, _| a(i, 0) + a(i, 1)).shaped(&[3]);
            across.check(context, x.sum_axis(1))?;
            // The padding of a batch axis must not get the 2 as well.
            let total = Table::new(1, 1, |_, _| left.values.iter().sum::<i64>() + 12).shaped(&[]);
            total.check(context, x.add_plain(two.plain(context)?)?.sum())?;
        }
    }
    Ok(())
}

#[test]
fn mistakes_are_errors_of_their_kind() -> Result<()> {
    let [real, exact] = contexts()?;
    let (x, n) = (real.encrypt(&[1.0, 2.0])?, exact.encrypt(&[1, 2])?);
    for (kind, result) in [
        (ErrorKind::Shape, x.add_plain(&[1.0, 2.0, 3.0])),
        (ErrorKind::Shape, x.reshape(&[usize::MAX, 2])),
        (ErrorKind::Shape, x.sum_axis(1)),
        (ErrorKind::Shape, x.take(&[2])),
        (ErrorKind::Shape, x.matmul_plain(2.0)),
        (ErrorKind::Shape, x.sum()?.matmul(&x)),
        (ErrorKind::Shape, real.encrypt_batch(&[1.0], 1)),
        (ErrorKind::Format, x.add_plain(1)),
        (ErrorKind::Range, exact.encrypt(Plain::fixed_point(&[150], 2))),
        (ErrorKind::Range, x.multiply_plain(&[1e-12, 1e-12])?.multiply_plain(1e12)),
        (ErrorKind::KeyMismatch, x.add(&n)),
    ] {
        assert_eq!(result.err().map(|error| error.kind()), Some(kind));
    }
    let public = real.to_public(&Rotations::Used)?;
    assert_eq!(public.decrypt(&x).unwrap_err().kind(), ErrorKind::MissingKey);
    Ok(())
}

#[test]
fn load_opens_the_released_files_and_names_the_kinds_that_it_cannot() -> Result<()> {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/stored/1");
    let load = |name: &str, passphrase| tenfold::load(&folder.join(name), passphrase);
    assert!(matches!(load("inference/model", None)?, Loaded::Model(_)));
    assert!(matches!(load("inference/spec", None)?, Loaded::Spec(_)));
    assert!(matches!(load("arrays/exact-public", None)?, Loaded::Context(_)));
    assert!(matches!(load("arrays/real-square", None)?, Loaded::Array(_)));
    let error = load("shared/key", None).err().unwrap();
    assert!(error.kind() == ErrorKind::Format && error.to_string().contains("Key"));

    let (right, wrong) =
        (Passphrase::text("throwaway cafe\u{301}"), Passphrase::text("other words"));
    let locked = |passphrase| load("inference/client.locked", passphrase);
    assert!(matches!(locked(Some(&right))?, Loaded::Client(_)));
    assert!(matches!(locked(Some(&wrong)), Err(tenfold::Error::WrongPassphrase)));
    assert!(matches!(locked(None), Err(tenfold::Error::Locked)));
    Ok(())
}
