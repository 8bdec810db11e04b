//! Classifies the rows of a JSON file with a scikit-learn model, whose owner never sees them.
//!
//! ```text
//! cargo run --release --example classify MODEL ROWS.json
//! ```
//!
//! The owner runs on a thread of its own. The two parties share nothing but the bytes in their
//! channels, which a real service would send over a network.

use std::sync::mpsc::{Receiver, Sender, channel};

use serde_json::Value;
use tenfold::{Cell, Client, Column, Model, Results, Server, Spec, Table};

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// One party's end of a connection.
struct Link {
    to: Sender<Vec<u8>>,
    from: Receiver<Vec<u8>>,
}

/// Publishes the spec, takes a client's keys, and answers its requests until it leaves.
fn owner(model: &Model, link: Link) -> Outcome<()> {
    link.to.send(model.spec().to_bytes()?)?;
    let Ok(keys) = link.from.recv() else { return Ok(()) };
    let server = Server::new(model, &keys)?;
    for request in link.from {
        link.to.send(server.run(&request)?)?;
    }
    Ok(())
}

/// Makes a key, and gets a line of text for each row.
fn user(rows: &[Value], link: Link) -> Outcome<Vec<String>> {
    let spec = Spec::from_bytes(&link.from.recv()?)?;
    let table = table(&spec, rows)?;
    let client = Client::new(&spec)?;
    link.to.send(client.evaluation_keys()?)?;

    // A bad row is sent as a stand-in, so the owner cannot tell that there was one.
    link.to.send(client.encrypt_masked(table.clone())?)?;
    let results = client.decrypt_masked(&link.from.recv()?)?;

    let mut lines = describe(&results)?;
    // The reply only shows that a row was replaced. The spec says what was wrong with it.
    for refusal in results.refusals.into_iter().chain(spec.refusals(table)?) {
        for &row in &refusal.samples {
            lines[row] = format!("refused: {}", refusal.error);
        }
    }
    Ok(lines)
}

/// The model's columns, from an object for each row.
fn table(spec: &Spec, rows: &[Value]) -> Outcome<Table> {
    let names = spec.columns().ok_or("the model has no named columns. Fit it on a DataFrame.")?;
    let cell = |value: Option<&Value>| match value {
        Some(Value::Null) => Cell::GAP,
        Some(Value::String(text)) => text.as_str().into(),
        Some(Value::Number(number)) => number.as_f64().into(),
        Some(&Value::Bool(flag)) => Cell::Integer(flag.into()),
        // A misspelt name must not pass for a gap.
        _ => Cell::Nested,
    };
    let column = |name: &String| Column::from_iter(rows.iter().map(|row| cell(row.get(name))));
    Ok(names.iter().fold(Table::new(), |table, name| table.with(name, column(name))))
}

/// Each row's label and probabilities. The line of a refused row is empty.
fn describe(results: &Results) -> Outcome<Vec<String>> {
    let (labels, scores) = (results.labels.as_ref().zip(results.outputs[0].reals()))
        .ok_or("the model gives no labels. Compile a scikit-learn classifier.")?;
    let line = |(label, scores): (&[Option<_>], &[f64])| match &label[0] {
        Some(label) => format!("{label} {scores:.2?}"),
        None => String::new(),
    };
    Ok(labels.samples().zip(scores.samples()).map(line).collect())
}

fn classify(model: &str, rows: &str) -> Outcome<Vec<String>> {
    let model = Model::load(model)?;
    let rows: Vec<Value> = serde_json::from_slice(&std::fs::read(rows)?)?;
    let ((to_owner, from_user), (to_user, from_owner)) = (channel(), channel());
    let owner = std::thread::spawn(move || owner(&model, Link { to: to_user, from: from_user }));
    let lines = user(&rows, Link { to: to_owner, from: from_owner });
    owner.join().map_err(|_| "the owner's thread panicked")?.and(lines)
}

fn main() -> std::process::ExitCode {
    let lines = match &Vec::from_iter(std::env::args().skip(1))[..] {
        [model, rows] => classify(model, rows),
        _ => Err("usage: classify MODEL ROWS.json".into()),
    };
    match &lines {
        Ok(lines) => lines.iter().for_each(|line| println!("{line}")),
        Err(error) => eprintln!("{error}"),
    }
    u8::from(lines.is_err()).into()
}

/// scikit-learn labels the first two rows so, in the `expected.json` beside the model.
#[test]
fn good_rows_are_labelled_and_a_bad_one_is_explained() {
    let lines = classify("../../tests/stored/1/table/model", "examples/patients.json").unwrap();
    assert_eq!(lines.len(), 4);
    assert!(lines[..2].iter().all(|line| line.starts_with("high [0.")), "{lines:?}");
    assert!(lines[2].starts_with("refused: column 'arm' of row 2 is a category"), "{lines:?}");
    assert!(lines[3].starts_with("low [0."), "{lines:?}");
}
