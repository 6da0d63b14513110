//! The `clients` task: other people's programs, unmodified, against the built binary.

use anyhow::Result;

use crate::process::run;
use crate::{check, conda, python};

/// The tests mostly wait for the Terraform provider's fixed pauses, so this does not follow the number of cores.
const PROCESSES: &str = "--numprocesses=4";

pub fn test(pytest_arguments: &[String]) -> Result<()> {
    let programs = conda::environment("clients-programs", "tests/clients/programs.txt")?;
    let celery = python::environment("clients-celery", "tests/clients/requirements-celery.txt")?;
    let query = python::environment("clients-query", "tests/clients/requirements-query.txt")?;
    run(check::pytest(&python::tools()?)?
        .args([PROCESSES, "--dist=worksteal", "tests/clients"])
        .args(pytest_arguments)
        .env("QUEUEBRIDGE_TEST_PROGRAMS", programs)
        .env("QUEUEBRIDGE_TEST_CELERY_BIN", celery)
        .env("QUEUEBRIDGE_TEST_QUERY_BIN", query))
}
