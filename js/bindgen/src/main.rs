//! Writes the JavaScript glue, its types and the final WebAssembly file into a folder.

use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, input, folder] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give a .wasm file and a folder".into());
    };
    let mut bindgen = Bindgen::new();
    bindgen.input_path(input).out_name("tenfold").web(true)?.typescript(true);
    bindgen.omit_default_module_path(true).remove_name_section(true).remove_producers_section(true);
    Ok(bindgen.generate(folder)?)
}
