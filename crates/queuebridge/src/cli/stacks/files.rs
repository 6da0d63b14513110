//! A stack's files: its template, the name that follows from where that lies, and its functions' code.

use std::fs::File;
use std::io::{Cursor, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use stack::{Code, TEMPLATE_BYTES_MAX, Template};
use walkdir::WalkDir;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::cli::terminal::inert;

/// Lambda's limits on code, zipped and not.
const ZIP_BYTES_MAX: u64 = 50 << 20;
const CODE_BYTES_MAX: u64 = 250 << 20;
/// What tools and the server leave beside code. It changes by itself, and the store holds secrets.
const NOT_CODE: [&str; 5] = [".aws-sam", ".git", "__pycache__", "cdk.out", "queuebridge-data"];
/// Of the part of a default name that people read (ours). Templates put the name into others that have 64 at most.
const STEM_CHARS_MAX: usize = 12;

/// The file itself, or the only template in a folder that `cdk synth` wrote.
pub fn locate(path: &Path) -> anyhow::Result<PathBuf> {
    let Ok(entries) = path.read_dir() else { return Ok(path.into()) };
    let files = entries.filter_map(|entry| Some(entry.ok()?.path()));
    match &Vec::from_iter(files.filter(|file| file.to_string_lossy().ends_with(".template.json")))[..] {
        [only] => Ok(only.clone()),
        all => bail!("the folder {} has {} files named *.template.json: name the template", path.display(), all.len()),
    }
}

pub fn template(path: &Path) -> anyhow::Result<(PathBuf, Template)> {
    let file = locate(path)?;
    let text =
        crate::text::read(&file, TEMPLATE_BYTES_MAX).with_context(|| format!("cannot read {}", file.display()))?;
    let template = Template::parse(&file.display().to_string(), &text).map_err(|reason| anyhow!(inert(&reason)))?;
    Ok((file, template))
}

/// It ends with a hash of the whole path: two files that shared a stack would delete each other's resources. Only the
/// folder is resolved, because a mounted file is often a link whose target changes with its content.
pub fn stack_name(file: &Path) -> anyhow::Result<String> {
    let folder = std::path::absolute(file)?.with_file_name("");
    let folder = folder.canonicalize().with_context(|| format!("cannot find {}", folder.display()))?;
    let name = file.file_name().unwrap_or_default();
    let stem = name.to_string_lossy().split('.').next().unwrap_or_default().to_owned();
    let stem = if stem == "template" { folder.file_name().unwrap_or_default().to_string_lossy().into() } else { stem };
    let words: Vec<_> = stem.split(|one: char| !one.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let stem: String =
        if words.is_empty() { "stack".into() } else { words.join("-").chars().take(STEM_CHARS_MAX).collect() };
    Ok(format!("{stem}-{}", &stack::digest(folder.join(name).as_os_str().as_encoded_bytes())[..8]))
}

/// It has no times, and its files are in order, so the same code gives the same bytes.
pub fn zip(folder: &Path, code: &Code) -> anyhow::Result<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    match code {
        Code::Inline { file, text } => {
            zip.start_file(file, SimpleFileOptions::DEFAULT)?;
            zip.write_all(text.as_bytes())?;
        }
        Code::Path(path) => {
            let path = folder.join(path);
            let context = || format!("cannot read {}", path.display());
            if !path.is_dir() {
                let ready =
                    Some(path.with_added_extension("zip")).filter(|_| !path.exists()).filter(|zip| zip.exists());
                return read_zip(ready.as_ref().unwrap_or(&path)).with_context(context);
            }
            add_folder(&mut zip, &path).with_context(context)?;
        }
    }
    small_enough(zip.finish()?.into_inner())
}

fn read_zip(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(ZIP_BYTES_MAX).read_to_end(&mut bytes)?;
    ensure!(bytes.starts_with(b"PK"), "code is a folder or a zip");
    small_enough(bytes)
}

fn small_enough(zip: Vec<u8>) -> anyhow::Result<Vec<u8>> {
    ensure!((zip.len() as u64) < ZIP_BYTES_MAX, "zipped code must be smaller than {ZIP_BYTES_MAX} bytes");
    Ok(zip)
}

fn add_folder(zip: &mut ZipWriter<Cursor<Vec<u8>>>, folder: &Path) -> anyhow::Result<()> {
    let walk = WalkDir::new(folder).follow_links(true).min_depth(1).sort_by_file_name().into_iter();
    let mut bytes = 0;
    for entry in walk.filter_entry(|entry| !NOT_CODE.iter().any(|name| entry.file_name() == *name)) {
        let entry = entry?;
        let metadata = entry.metadata()?;
        bytes += metadata.len();
        ensure!(bytes < CODE_BYTES_MAX, "code must be smaller than {CODE_BYTES_MAX} bytes");
        if metadata.is_file() {
            let mode = if metadata.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 };
            zip.start_file_from_path(
                entry.path().strip_prefix(folder)?,
                SimpleFileOptions::DEFAULT.unix_permissions(mode),
            )?;
            std::io::copy(&mut File::open(entry.path())?, zip)?;
        }
    }
    Ok(())
}
