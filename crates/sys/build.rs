//! Compiles the C reference and, on request, regenerates its bindings.

fn main() {
    println!("cargo::rerun-if-changed=csrc/reference.c");
    println!("cargo::rerun-if-changed=csrc/reference.h");
    // Optimised in every profile, since each kernel test waits for it.
    cc::Build::new().file("csrc/reference.c").std("c11").opt_level(3).compile("cute_reference");

    #[cfg(feature = "regenerate-bindings")]
    regenerate_bindings();
}

#[cfg(feature = "regenerate-bindings")]
fn regenerate_bindings() {
    const BINDINGS: &str = "src/bindings.rs";
    println!("cargo::rerun-if-changed={BINDINGS}");
    let bindings = bindgen::builder()
        .header("csrc/reference.h")
        .allowlist_item("cute_ref_.*")
        .prepend_enum_name(false)
        .derive_default(true)
        .layout_tests(false)
        .generate()
        .expect("csrc/reference.h is valid C")
        .to_string();
    // Writing only on a change keeps Cargo from rerunning this script for ever.
    if std::fs::read_to_string(BINDINGS).ok().as_ref() != Some(&bindings) {
        std::fs::write(BINDINGS, bindings).expect("src/bindings.rs is writable");
    }
}
