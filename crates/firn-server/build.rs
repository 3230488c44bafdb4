//! Bundles the console's editor with CodeMirror, which npm fetches.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const SOURCE: &str = "console/editor";
const FILES: [&str; 3] = ["package.json", "package-lock.json", "editor.js"];

fn bundle(folder: &Path) -> io::Result<()> {
    for name in FILES {
        fs::copy(Path::new(SOURCE).join(name), folder.join(name))?;
    }
    for arguments in [&["ci", "--ignore-scripts", "--no-audit", "--no-fund"][..], &["run", "bundle"]] {
        let output = Command::new("npm").args(arguments).current_dir(folder).output()?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).replace('\n', " ")));
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    FILES.iter().for_each(|name| println!("cargo::rerun-if-changed={SOURCE}/{name}"));
    let folder = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    // Nothing else in firn needs npm, so its absence must not stop an installation.
    bundle(&folder).or_else(|cause| {
        println!("cargo::warning=The console's worksheet will be a plain text field, as npm failed: {cause}");
        fs::copy("console/plain-editor.js", folder.join("bundle.js")).map(drop)
    })
}
