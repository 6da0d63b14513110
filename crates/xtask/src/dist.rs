//! The `dist` and `installs` tasks: the release archive, and a test of both ways to install.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::process::{cargo, read, run, target, workspace};
use crate::{notices, python};

const BINARY: &str = "queuebridge";
/// Named one by one, since a checkout may hold secrets, such as `deploy/.env`.
const SHIPPED: [&str; 3] = ["CHANGELOG.md", "LICENSE", "deploy/queuebridge.service"];

/// Writes `NAME.tar.gz` and its checksum to `target/dist`, and returns the archive's path.
pub fn archive() -> Result<PathBuf> {
    let platform = read(Command::new("rustc").args(["--print", "host-tuple"]))?;
    let name = format!("{BINARY}-{}-{}", env!("CARGO_PKG_VERSION"), platform.trim());
    let (build, staging) = (build_folder()?, tempfile::tempdir()?);
    run(cargo(&["build", "--release", "--locked", "--package", BINARY, "--target-dir"])?.arg(&build))?;

    let contents = staging.path().join(&name);
    fs::create_dir(&contents)?;
    for file in SHIPPED.map(|file| workspace().join(file)).into_iter().chain([build.join("release").join(BINARY)]) {
        fs::copy(&file, contents.join(file.file_name().context("a file has a name")?))?;
    }
    fs::write(contents.join("THIRD-PARTY-NOTICES.txt"), notices::text(BINARY, platform.trim())?)?;

    let archive = build.with_file_name(format!("{name}.tar.gz"));
    let options = ["--create", "--gzip", "--owner=0", "--group=0", "--numeric-owner", "--file"];
    run(Command::new("tar").args(options).arg(&archive).arg(&name).current_dir(staging.path()))?;
    let digest: String = Sha256::digest(fs::read(&archive)?).iter().map(|byte| format!("{byte:02x}")).collect();
    fs::write(archive.with_added_extension("sha256"), format!("{digest}  {name}.tar.gz\n"))?;
    println!("{}", archive.display());
    Ok(archive)
}

/// A build folder that has kept its dependencies, and none of our own crates. Cargo takes a clone's crates for the
/// checkout's and compares only times, so it could pass off one's build as the other's.
fn build_folder() -> Result<PathBuf> {
    let folder = target()?.join("dist/build");
    run(cargo(&["clean", "--release", "--workspace", "--target-dir"])?.arg(&folder))?;
    Ok(folder)
}

pub fn test_installs() -> Result<()> {
    let outside = tempfile::tempdir()?;
    let outside = outside.path();

    let archive = archive()?;
    let mut verify = Command::new("sha256sum");
    run(verify.arg("--check").arg(archive.with_added_extension("sha256")).current_dir(archive.with_file_name("")))?;
    run(Command::new("tar").args(["--extract", "--strip-components=1", "--file"]).arg(archive).current_dir(outside))?;
    test_alone(&outside.join(BINARY)).context("the archive's binary")?;

    // This installs the last commit, while the archive has the files as they are.
    let mut install = cargo(&["install", "--locked", "--git", &format!("file://{}", workspace().display()), BINARY])?;
    run(install.arg("--root").arg(outside).arg("--target-dir").arg(build_folder()?).current_dir(outside))?;
    test_alone(&outside.join("bin").join(BINARY)).context("the binary from `cargo install`")
}

fn test_alone(binary: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let copy = folder.path().join(BINARY);
    fs::copy(binary, &copy)?;
    let mut pytest = Command::new(python::tools()?.join("pytest"));
    run(pytest.arg("tests/installs").env("QUEUEBRIDGE_BINARY", copy).current_dir(workspace()))
}
