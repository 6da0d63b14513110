//! The licences of the crates in a binary. Most of them ask that their text go with every copy.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;
use walkdir::WalkDir;

use crate::process::{cargo, read};

const FILE_PREFIXES: [&str; 5] = ["COPYING", "COPYRIGHT", "LICENCE", "LICENSE", "NOTICE"];
const PREFACE: &str =
    "Their licences follow the list.\nOne that ships no text is under the standard text of its licence.";

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    license: Option<String>,
    authors: Vec<String>,
    manifest_path: PathBuf,
    /// `None` for our own.
    source: Option<String>,
}

impl Package {
    /// As `cargo tree` prints it.
    fn title(&self) -> String {
        format!("{} v{}", self.name, self.version)
    }

    /// At any depth, because C code that a crate bundles has licences of its own.
    fn licence_texts(&self) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        for entry in WalkDir::new(self.manifest_path.with_file_name("")) {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().to_uppercase();
            if entry.file_type().is_file() && FILE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
                texts.push(String::from_utf8_lossy(&fs::read(entry.path())?).trim().into());
            }
        }
        Ok(texts)
    }
}

/// A list of the crates that `package` links, and then each text once, under the crates that have it.
pub fn text(package: &str, platform: &str) -> Result<String> {
    let tree = ["tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none", "--package", package];
    let tree = read(&mut cargo(&tree)?)?;
    let linked: BTreeSet<_> = tree.lines().collect();
    let metadata = read(&mut cargo(&["metadata", "--locked", "--format-version=1", "--filter-platform", platform])?)?;
    let Metadata { packages } = serde_json::from_str(&metadata)?;

    let mut notices = format!("{package} contains these crates. {PREFACE}\n\n");
    let mut texts = BTreeMap::<String, BTreeSet<String>>::new();
    for one in packages.iter().filter(|one| one.source.is_some() && linked.contains(&*one.title())) {
        let by = if one.authors.is_empty() { String::new() } else { format!(", by {}", one.authors.join(", ")) };
        writeln!(notices, "{}: {}{by}", one.title(), one.license.as_deref().unwrap_or("see its text"))?;
        one.licence_texts()?.into_iter().for_each(|text| _ = texts.entry(text).or_default().insert(one.title()));
    }
    for (text, titles) in texts {
        writeln!(notices, "\n{}\n{}\n\n{text}", "=".repeat(80), Vec::from_iter(titles).join("\n"))?;
    }
    Ok(notices)
}
