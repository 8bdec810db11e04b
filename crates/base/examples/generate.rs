//! Writes the Rust code of the messages in `proto/`, and beside it a digest of each source.

use std::fmt::Write;
use std::fs;
use std::path::Path;

const FILES: [&str; 4] = ["tenfold.proto", "arrays.proto", "federated.proto", "integers.proto"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let own = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (sources, out) = (own.join("../../proto"), own.join("generated"));
    prost_build::Config::new().out_dir(&out).compile_fds(protox::compile(FILES, [&sources])?)?;
    let mut digests = String::new();
    for name in FILES {
        writeln!(digests, "{}  {name}", blake3::hash(&fs::read(sources.join(name))?))?;
    }
    Ok(fs::write(out.join("sources.b3"), digests)?)
}
