//! firn-engine's folders are layers, and each imports only from those below it.

use std::fs;
use std::path::{Path, PathBuf};

/// From the bottom up.
const LAYERS: [&str; 5] = ["state", "objects", "statements", "execute", "entry"];

/// Each file's path below the engine's `src`, and its code without comments.
fn sources() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../firn-engine/src");
    let (mut folders, mut files) = (vec![root.clone()], Vec::new());
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "rs") && path != root.join("lib.rs") {
                let text = fs::read_to_string(&path).unwrap();
                let code: Vec<&str> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
                files.push((path.strip_prefix(&root).unwrap().to_owned(), code.join("\n")));
            }
        }
    }
    files
}

/// The paths that start at the crate's root and lead to no allowed layer. The root's own names would hide theirs.
fn upward_imports<'a>(file: &Path, code: &'a str) -> Vec<&'a str> {
    let layer = LAYERS.iter().position(|layer| file.starts_with(layer)).expect("a file in no layer");
    let to_root = "super::".repeat(file.components().count() - usize::from(file.ends_with("mod.rs")));
    let paths = code.split("crate::").skip(1).chain(code.split(to_root.as_str()).skip(1));
    let is_allowed = |path: &&str| LAYERS[..=layer].iter().any(|lower| path.starts_with(&format!("{lower}::")));
    paths.filter(|path| !is_allowed(path)).filter_map(|path| path.lines().next()).collect()
}

#[test]
fn the_engine_imports_downwards_only() {
    for (file, code) in sources() {
        assert_eq!(upward_imports(&file, &code), [""; 0], "in {}", file.display());
    }
    let upward = "use crate::state::Session;\nuse crate::statements::bind;\nuse super::super::entry::load;";
    assert_eq!(upward_imports(Path::new("objects/table.rs"), upward), ["statements::bind;", "entry::load;"]);
}

#[test]
fn a_statement_has_one_way_in() {
    let mut makers = Vec::new();
    for (file, code) in sources() {
        makers.extend(code.matches("Execution::new(").map(|_| file.clone()));
    }
    assert_eq!(makers, [Path::new("execute/mod.rs")]);
}
