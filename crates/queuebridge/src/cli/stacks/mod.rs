//! `queuebridge apply`, `queuebridge destroy` and `serve --apply`.

mod files;
mod host;
mod report;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, anyhow, bail};
use engine::Engine;
use stack::{Deployment, Options, State, Template};
use uuid::Uuid;

use self::host::{Applier, Link};
use self::report::Report;
use super::client::Connection;
use super::terminal::inert;
use crate::control::operator::DEFAULT_REGION;
use crate::control::stacks::Session;
use crate::server::Server;

#[derive(clap::Args)]
pub struct Apply {
    /// A CloudFormation or SAM template in JSON or YAML, or the folder that `cdk synth` wrote
    file: PathBuf,
    /// The stack's name [default: made from the file's path]
    #[arg(long, value_name = "NAME")]
    stack: Option<String>,
    /// Take over resources that exist and that this stack did not create
    #[arg(long)]
    adopt: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct Destroy {
    /// The stack's name, or the file that was applied without one
    stack: String,
    #[command(flatten)]
    common: Common,
}

/// How a template is read.
#[derive(clap::Args)]
struct Reading {
    /// A value for a template's parameter (repeatable)
    #[arg(long = "parameter", env = "QUEUEBRIDGE_PARAMETER", hide_env_values = true, value_name = "NAME=VALUE")]
    parameters: Vec<String>,
    /// Leave out the resources whose types are not supported
    #[arg(long, env = "QUEUEBRIDGE_SKIP_UNSUPPORTED", value_parser = clap::builder::FalseyValueParser::new())]
    skip_unsupported: bool,
}

#[derive(clap::Args)]
struct Common {
    /// Print the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Consent to deleting queues that hold messages, and archives that hold events
    #[arg(long)]
    delete_messages: bool,
    /// Consent to acting on a stack that another key has applied, and keep it from now on
    #[arg(long)]
    take_over: bool,
    #[command(flatten)]
    connection: Connection,
}

/// The flags of `serve`.
#[derive(clap::Args)]
pub struct AtStart {
    /// Apply this CloudFormation, SAM or CDK template before reporting healthy (repeatable)
    #[arg(long = "apply", env = "QUEUEBRIDGE_APPLY", value_name = "[STACK=]FILE", value_delimiter = ',')]
    files: Vec<PathBuf>,
    #[command(flatten)]
    reading: Reading,
    /// The region in which --apply creates resources
    #[arg(long, env = "QUEUEBRIDGE_APPLY_REGION", default_value = DEFAULT_REGION, value_name = "REGION")]
    apply_region: String,
}

/// One `--apply`.
pub struct Source {
    stack: String,
    file: PathBuf,
    template: Template,
}

impl Source {
    fn read(given: &Path) -> anyhow::Result<Self> {
        let named = given.to_str().and_then(|text| text.split_once('=')).filter(|(name, _)| !is_path(name));
        let (file, template) = files::template(named.map_or(given, |(_, path)| path.as_ref()))?;
        let stack = named.map_or_else(|| files::stack_name(&file), |(name, _)| Ok(name.into()))?;
        Ok(Self { stack, file, template })
    }
}

/// No stack's name has these.
fn is_path(text: &str) -> bool {
    text.contains(['.', '/'])
}

impl Reading {
    /// clap's own refusal would quote the value, which may be a secret.
    fn options(&self) -> anyhow::Result<Options> {
        let pairs =
            self.parameters.iter().map(|pair| pair.split_once('=').map(|(name, value)| (name.into(), value.into())));
        let parameters = pairs.collect::<Option<BTreeMap<_, _>>>().context("--parameter takes NAME=VALUE")?;
        Ok(Options { parameters, skip_unsupported: self.skip_unsupported, ..Options::default() })
    }
}

impl Apply {
    pub async fn run(self) -> anyhow::Result<()> {
        let (file, template) = files::template(&self.file)?;
        let stack = self.stack.map_or_else(|| files::stack_name(&file), Ok)?;
        self.common.run(stack, Some((&file, &template)), Options { adopt: self.adopt, ..self.reading.options()? }).await
    }
}

impl Destroy {
    pub async fn run(self) -> anyhow::Result<()> {
        let stack =
            if is_path(&self.stack) { files::stack_name(&files::locate(self.stack.as_ref())?)? } else { self.stack };
        self.common.run(stack, None, Options::default()).await
    }
}

impl Common {
    async fn run(self, stack: String, source: Option<(&Path, &Template)>, options: Options) -> anyhow::Result<()> {
        let session = Session {
            region: self.connection.region(),
            stack,
            holder: (!self.dry_run).then(Uuid::new_v4),
            takes_over: self.take_over,
        };
        let options = Options { delete_messages: self.delete_messages, ..options };
        let mut report =
            Report::new(&session.stack, if self.connection.json { report::Form::Json } else { report::Form::Text });
        let outcome = deploy(Link::Remote(self.connection.into()), session, source, &options, &mut report).await;
        report.finish(outcome)
    }
}

impl AtStart {
    /// Reads every file first, so that a fault in one stops the server before anything changes.
    pub fn read(&self) -> anyhow::Result<Vec<Source>> {
        let templates = self.files.iter().map(|file| Source::read(file)).collect::<anyhow::Result<Vec<_>>>()?;
        let mut stacks = BTreeSet::new();
        if let Some(Source { stack, .. }) = templates.iter().find(|source| !stacks.insert(&source.stack)) {
            bail!("--apply names the stack {stack} twice, and each template would delete the other's resources");
        }
        let is_stray =
            |name: &&String| !templates.is_empty() && !templates.iter().any(|one| one.template.declares(name));
        if let Some(name) = self.reading.options()?.parameters.keys().find(is_stray) {
            bail!("no template has the parameter {name}");
        }
        Ok(templates)
    }

    /// Makes the server healthy, or stops it.
    pub async fn apply(
        &self,
        server: &Arc<Server>,
        templates: Vec<Source>,
        on_start: impl FnOnce(&Engine),
    ) -> anyhow::Result<()> {
        let stopping = server.engine.stopping();
        match stopping.run_until_cancelled(self.apply_each(server, templates)).await {
            Some(Ok(())) => {
                on_start(&server.engine);
                server.is_ready.store(true, Ordering::SeqCst);
            }
            Some(failure) => {
                stopping.cancel();
                return failure;
            }
            None => {}
        }
        Ok(())
    }

    async fn apply_each(&self, server: &Arc<Server>, templates: Vec<Source>) -> anyhow::Result<()> {
        for Source { stack, file, template } in templates {
            let (region, holder) = (self.apply_region.clone(), Some(Uuid::new_v4()));
            let (session, mut options) =
                (Session { region, stack, holder, takes_over: false }, self.reading.options()?);
            options.parameters.retain(|name, _| template.declares(name));
            let mut report = Report::new(&session.stack, report::Form::Log);
            let outcome =
                deploy(Link::Local(server.clone()), session, Some((&file, &template)), &options, &mut report).await;
            report.finish(outcome)?;
        }
        Ok(())
    }
}

/// Without a `source`, it destroys the stack.
async fn deploy(
    link: Link,
    session: Session,
    source: Option<(&Path, &Template)>,
    options: &Options,
    report: &mut Report,
) -> anyhow::Result<()> {
    let (is_dry_run, nothing) = (session.holder.is_none(), Template::default());
    let (file, template) = source.unwrap_or((Path::new(""), &nothing));
    let (applier, state) = Applier::open(link, session, file.with_file_name("")).await?;
    let outcome = async {
        if source.is_none() {
            check_exists(&state)?;
        }
        let deployment = Deployment { host: &applier, template, state: &state, options };
        let plan = deployment.plan().await.map_err(|reason| anyhow!("{}. Nothing was changed.", sentence(&reason)))?;
        let plan = report.planned(&state.site, plan);
        if is_dry_run {
            return Ok(());
        }
        let (done, outcome) = deployment.apply(plan).await;
        report.applied(done, outcome.is_ok());
        outcome.map_err(|reason| anyhow!("{}. The next run goes on from here.", sentence(&reason)))
    };
    let outcome = outcome.await;
    let closed = applier.close(source.is_none() && outcome.is_ok()).await;
    outcome.and(closed)
}

fn sentence(reason: &str) -> String {
    inert(reason.trim_end_matches('.'))
}

fn check_exists(state: &State) -> anyhow::Result<()> {
    if state.links.is_none() && state.entries.is_empty() {
        let others = Vec::from_iter(state.others.keys().cloned()).join(", ");
        bail!("there is no stack {} in {}. Those there are: [{others}]", state.site.stack, state.site.region);
    }
    Ok(())
}
