//! A crate of one file that depends on `cute-rs`, for looking at what the compiler says and how long it takes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub(crate) struct ScratchCrate {
    folder: PathBuf,
}

impl ScratchCrate {
    /// The crate `name`, which uses `cute-rs` with or without its `std` feature.
    pub(crate) fn new(name: &str, with_std: bool) -> Self {
        let library = Path::new(env!("CARGO_MANIFEST_DIR"));
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        fs::create_dir_all(folder.join("src")).unwrap();
        let manifest = format!(
            "[package]\nname = {name:?}\nedition = \"2024\"\n\n[workspace]\n\n\
             [dependencies]\ncute-rs = {{ path = {library:?}, default-features = {with_std} }}\n"
        );
        fs::write(folder.join("Cargo.toml"), manifest).unwrap();
        // The same versions as the workspace's are already downloaded.
        let lock = library.ancestors().map(|folder| folder.join("Cargo.lock")).find(|lock| lock.exists());
        fs::copy(lock.expect("cargo has written a lock file"), folder.join("Cargo.lock")).unwrap();
        Self { folder }
    }

    /// Runs cargo with `arguments`, on `source` as the whole program.
    pub(crate) fn cargo(&self, arguments: &[&str], source: &str) -> Output {
        fs::write(self.folder.join("src/main.rs"), source).unwrap();
        let mut cargo = Command::new(env!("CARGO"));
        cargo.arg("--offline").arg("--quiet").args(arguments).current_dir(&self.folder);
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("scratch-target");
        cargo.env("CARGO_TARGET_DIR", target).env("CARGO_INCREMENTAL", "0").output().expect("cargo runs")
    }
}
