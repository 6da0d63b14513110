//! Generates `crates/wire/src/generated` from the API models of a pinned botocore.
//!
//! Only facts are taken from the models (names, types, constraints, routes), never their documentation.

mod corrections;
mod emit;
mod model;
mod pattern;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use model::Model;

const BOTOCORE: &str = "1.45.11";
/// The last release that describes SQS in the Query protocol.
const BOTOCORE_WITH_SQS_QUERY: &str = "1.31.80";

/// Each service's name in botocore, which is also its module's, and its API version.
const SERVICES: [(&str, &str); 8] = [
    ("cloudwatch", "2010-08-01"),
    ("events", "2015-10-07"),
    ("iam", "2010-05-08"),
    ("lambda", "2015-03-31"),
    ("pipes", "2015-10-07"),
    ("scheduler", "2021-06-30"),
    ("sqs", "2012-11-05"),
    ("sts", "2011-06-15"),
];

pub fn run() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let models = download_models(&root, BOTOCORE)?;
    for (service, version) in SERVICES {
        let mut model = Model::read(&models.join(service).join(version).join("service-2.json.gz"))?;
        if service == "sqs" {
            let query_models = download_models(&root, BOTOCORE_WITH_SQS_QUERY)?;
            model.adopt_query_names(&Model::read(&query_models.join(service).join(version).join("service-2.json"))?);
        }
        corrections::apply(service, &mut model);
        let source = emit::service(service, &model).with_context(|| format!("generating {service}"))?;
        fs::write(root.join(format!("crates/wire/src/generated/{service}.rs")), source)?;
    }
    Ok(())
}

/// Returns the folder of a botocore release's models, fetching the release on first use.
fn download_models(root: &Path, version: &str) -> Result<PathBuf> {
    let folder = root.join("target/botocore").join(version);
    let models = folder.join("botocore/data");
    if !models.exists() {
        let status = Command::new("python3")
            .args(["-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--target"])
            .arg(&folder)
            .arg(format!("botocore=={version}"))
            .status()
            .context("running python3")?;
        ensure!(status.success(), "pip could not fetch botocore {version}");
    }
    Ok(models)
}
