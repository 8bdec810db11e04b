//! Models that Python stored, against what NumPy and scikit-learn gave for them.
#![allow(clippy::unwrap_used)]

use serde_json::Value;
use tenfold::{
    Batch, Cell, CellFault, Client, Column, Error, Label, Model, Results, Server, Spec, Table,
    Tensor,
};

fn stored(name: &str) -> String {
    format!("../../tests/stored/1/{name}")
}

fn assert_close(results: &Results, shape: &[usize], expected: &[f64], tolerance: f64) {
    let found = results.outputs[0].reals().unwrap();
    assert_eq!((found.shape(), found.values().len()), (shape, expected.len()));
    for (found, expected) in found.values().iter().zip(expected) {
        let both_refused = found.is_nan() && expected.is_nan();
        assert!(both_refused || (found - expected).abs() <= tolerance, "{found} is not {expected}");
    }
}

/// `network` of tests/stored/values.py.
fn network(rows: &[f64]) -> Vec<f64> {
    let each = rows.chunks(2).map(|row| (row[0] * row[0], row[1] * row[1]));
    each.flat_map(|(a, b)| [0.5 * a + 0.25 * b + 0.5, -a + 0.75 * b - 0.25]).collect()
}

#[test]
fn tensors_in_every_form_and_a_masked_sample() {
    let model = Model::load(stored("inference/model")).unwrap();
    let rows = vec![0.5, -0.75, -1.0, 0.25];
    let (x, name) = (Tensor::new([2, 2], rows.clone()).unwrap(), model.spec().inputs()[0].name);
    let table = Table::in_order([vec![0.5f32, -1.0].into(), vec![-0.75, 0.25].into()]);
    for batch in [Batch::from(x.clone()), [(name, x.clone())].into(), table.into()] {
        assert_close(&model.simulate(batch).unwrap(), &[2, 2], &network(&rows), 1e-12);
    }
    assert!(matches!(model.simulate([("other", x)]), Err(Error::InputNames { .. })));
    let flat = Tensor::new([4], rows).unwrap();
    assert!(matches!(model.simulate(flat), Err(Error::InputShape { .. })));
    assert!(matches!(Tensor::new([3], vec![0.0]), Err(Error::TensorSize { .. })));

    let client = Client::load(stored("inference/client")).unwrap();
    let client = Client::from_bytes(&client.to_bytes().unwrap()).unwrap();
    let keys = std::fs::read(stored("inference/evaluation-keys")).unwrap();
    let server = Server::new(&model, &keys).unwrap();
    let x = Tensor::new([2, 2], vec![9.0, 0.0, 0.125, 1.0]).unwrap();
    assert!(client.encrypt(x.clone()).is_err());
    let reply = server.run(&client.encrypt_masked(x).unwrap()).unwrap();
    assert!(client.decrypt(&reply).is_err());
    let results = client.decrypt_masked(&reply).unwrap();
    assert_eq!(results.refused, [true, false]);
    assert_close(&results, &[2, 2], &network(&[f64::NAN, 0.0, 0.125, 1.0]), 0.01);
    assert!(matches!(Spec::load(stored("inference/model")), Err(Error::WrongKind { .. })));
}

#[test]
fn a_pipeline_takes_columns_by_name_and_gives_labels() {
    let model = Model::load(stored("table/model")).unwrap();
    let known = std::fs::read(stored("table/expected.json")).unwrap();
    let known: Value = serde_json::from_slice(&known).unwrap();
    let each = |field: &str| known[field].as_array().unwrap().iter();
    let dose = Column::from_iter(each("rows").map(|row| row[0].as_f64()));
    let arm = Column::from_iter(each("rows").map(|row| row[1].as_str()));
    let table = Table::new().with("arm", arm).with("unread", vec![true]).with("dose", dose);

    let results = model.simulate(table).unwrap();
    let expected = each("probabilities").flat_map(|row| [&row[0], &row[1]].map(Value::as_f64));
    assert_close(&results, &[4, 2], &Vec::from_iter(expected.flatten()), 0.03);
    let labels = each("labels").map(|label| label.as_str().map(|text| Label::Text(text.into())));
    assert_eq!(results.labels.unwrap().into_values(), Vec::from_iter(labels));
    assert_eq!(model.spec().columns().unwrap(), ["dose", "arm"]);
    assert_eq!(model.spec().classes().unwrap(), ["high", "low"].map(|x| Label::Text(x.into())));
}

#[test]
fn a_bad_cell_is_placed_and_costs_only_its_row() {
    let model = Model::load(stored("table/model")).unwrap();
    let arm = Table::new().with("arm", ["b", "z", "a", "a"]);
    let table = arm.clone().with("dose", [4.7.into(), 5.0.into(), 1e9.into(), Cell::from("5")]);
    let results = model.simulate_masked(table.clone()).unwrap();
    assert_eq!(results.refused, [false, true, true, true]);
    let labelled = results.labels.unwrap().into_values().into_iter().map(|label| label.is_some());
    assert!(labelled.eq([true, false, false, false]));
    let faults = results.refusals.into_iter().filter_map(|refusal| match refusal.error {
        Error::BadCell { column, row, fault } => Some((row, column.index, fault)),
        _ => None,
    });
    use CellFault::{NotANumber, OutsideRange, UnknownCategory};
    assert!(faults.eq([(1, 1, UnknownCategory), (2, 0, OutsideRange), (3, 0, NotANumber)]));

    let refused = |table: Table| model.simulate(table).unwrap_err();
    assert!(matches!(refused(arm.clone()), Error::AbsentColumns { names } if names == ["dose"]));
    assert!(matches!(refused(arm.with("dose", [1.0])), Error::ColumnLengths { .. }));
    assert!(matches!(refused(table.with("arm", ["a"])), Error::RepeatedColumn { .. }));
    assert!(matches!(refused(Table::new()), Error::TableWidth { found: 0, wanted: 2 }));
}
