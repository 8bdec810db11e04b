fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../proto");
    let files = ["tenfold.proto", "arrays.proto", "federated.proto", "integers.proto"];
    prost_build::compile_fds(protox::compile(files, ["../../proto"])?)?;
    Ok(())
}
