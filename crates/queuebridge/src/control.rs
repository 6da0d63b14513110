//! The server's own API, which the command line uses. Requests and answers are JSON; an error is one line of text.

mod admission;
pub mod backup;
pub mod cluster;
pub mod encrypted;
mod map;
pub mod messages;
pub mod operator;
pub mod redrive;
mod sandbox;
mod session;
pub mod stacks;
pub mod status;
pub mod trace;
pub mod undelivered;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, post};
use axum::{Extension, Json, Router};
use engine::access::{Identity, Resource};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use wire::Service;

use crate::api;
use crate::auth::Demand;
use crate::server::{Server, Transport};

pub const PREFIX: &str = "/_queuebridge";
/// The service that a signature for these routes names.
pub const SIGNING_NAME: &str = "queuebridge";
/// The header that tells why a caller was refused.
pub const ERROR_TYPE: &str = "x-amzn-errortype";

/// Keeps the server's time within what dates can express (ours).
const ADVANCE_MAX: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

type Answer<T> = Result<Json<T>, (StatusCode, String)>;

/// Whose permission a route needs.
#[derive(Clone, Copy)]
enum Needs {
    Administrator,
    /// The handler tells and does only what the caller's rights to each resource allow.
    Nothing,
    /// The caller's policies must allow the action on `arn:aws:queuebridge::ACCOUNT:` and this name. The handler keeps
    /// to the caller's account.
    Policy(&'static str),
}

/// Every route with its action. Each is a POST.
fn table() -> Vec<(&'static str, &'static str, Needs, MethodRouter<Arc<Server>>)> {
    let list = Needs::Policy("undelivered");
    let queues = Needs::Policy("queues");
    vec![
        ("/backup", "queuebridge:BackUp", Needs::Administrator, post(backup::stream)),
        ("/causes", "queuebridge:PeekMessages", queues, post(messages::causes)),
        ("/clock/advance", "queuebridge:AdvanceClock", Needs::Administrator, post(advance_clock)),
        ("/cluster", "queuebridge:DescribeCluster", Needs::Administrator, post(cluster::status)),
        ("/encrypted/decrypt", "queuebridge:DecryptEvent", Needs::Administrator, post(encrypted::decrypt)),
        ("/map", "queuebridge:GetMap", Needs::Nothing, post(map::get)),
        ("/messages/delete", "queuebridge:DeleteMessages", queues, post(messages::delete)),
        ("/operations", "queuebridge:ListOperations", Needs::Policy("operations"), post(list_operations)),
        ("/peek", "queuebridge:PeekMessages", queues, post(messages::peek)),
        ("/queues/admit", "sqs:SetQueueAttributes", Needs::Nothing, post(admission::admit)),
        ("/redrive/cancel", "queuebridge:Redrive", queues, post(redrive::cancel)),
        ("/redrive/list", "queuebridge:Redrive", queues, post(redrive::list)),
        ("/redrive/start", "queuebridge:Redrive", queues, post(redrive::start)),
        ("/sandbox", "queuebridge:UseSandbox", Needs::Nothing, post(sandbox::run)),
        ("/session/describe", "queuebridge:DescribeSession", Needs::Nothing, post(session::describe)),
        ("/session/end", "queuebridge:SignOut", Needs::Nothing, post(session::end)),
        ("/session/start", "queuebridge:SignIn", Needs::Nothing, post(session::start)),
        ("/stacks/close", "queuebridge:ApplyStack", Needs::Policy("stacks"), post(stacks::close)),
        ("/stacks/open", "queuebridge:ApplyStack", Needs::Policy("stacks"), post(stacks::open)),
        ("/stacks/save", "queuebridge:ApplyStack", Needs::Policy("stacks"), post(stacks::save)),
        ("/status", "queuebridge:GetStatus", Needs::Policy("status"), post(status::status)),
        ("/tail", "queuebridge:TailBus", Needs::Policy("tail"), post(trace::tail)),
        ("/trace", "queuebridge:Trace", Needs::Policy("trace"), post(trace::trace)),
        ("/undelivered/list", "queuebridge:ListUndelivered", list, post(undelivered::list)),
        ("/undelivered/redrive", "queuebridge:RedriveUndelivered", list, post(undelivered::redrive)),
        ("/undelivered/totals", "queuebridge:ListUndelivered", list, post(undelivered::totals)),
    ]
}

pub fn routes() -> Router<Arc<Server>> {
    table().into_iter().fold(Router::new(), |router, (path, action, needs, handler)| {
        router.route(path, handler.layer(middleware::from_fn_with_state((action, needs), authorize)))
    })
}

async fn authorize(
    State((action, needs)): State<(&'static str, Needs)>,
    Extension(identity): Extension<Arc<Identity>>,
    Extension(transport): Extension<Transport>,
    request: Request,
    next: Next,
) -> Response {
    let demand = Demand { identity: &identity, context: transport.context(), action };
    let permit = match needs {
        Needs::Administrator => demand.administrator(),
        Needs::Nothing => demand.anyone(),
        Needs::Policy(name) => {
            demand.private(Resource::new(&format!("arn:aws:queuebridge::{}:{name}", identity.account())))
        }
    };
    match permit {
        Ok(_) => next.run(request).await,
        Err(error) => refusal(&error),
    }
}

/// Words one of AWS's errors for these routes.
pub fn refusal(error: &wire::Error) -> Response {
    let status = StatusCode::from_u16(error.kind().status).unwrap_or(StatusCode::BAD_REQUEST);
    (status, [(ERROR_TYPE, error.kind().shape)], error.message().to_owned()).into_response()
}

#[derive(Serialize)]
struct Operation {
    service: &'static str,
    /// For one of these routes, its path.
    name: &'static str,
    action: &'static str,
}

/// All that the server serves, with the actions by which policies know it.
async fn list_operations() -> Json<Vec<Operation>> {
    let of_aws = Service::ALL.into_iter().flat_map(|service| {
        api::served(service).iter().map(move |&(name, action)| Operation { service: service.name(), name, action })
    });
    let own = table().into_iter().map(|(name, action, ..)| Operation { service: SIGNING_NAME, name, action });
    Json(of_aws.chain(own).collect())
}

#[derive(Serialize, Deserialize)]
pub struct AdvanceClock {
    pub milliseconds: u64,
}

#[derive(Serialize, Deserialize)]
pub struct ClockTime {
    pub now: String,
}

async fn advance_clock(State(server): State<Arc<Server>>, Json(request): Json<AdvanceClock>) -> Answer<ClockTime> {
    server.advance_clock(Duration::from_millis(request.milliseconds)).await?;
    let now = jiff::Timestamp::from_millisecond(server.engine.clock.now().0).unwrap_or(jiff::Timestamp::MAX);
    Ok(Json(ClockTime { now: now.to_string() }))
}

impl Server {
    pub async fn advance_clock(&self, span: Duration) -> Result<(), (StatusCode, String)> {
        if !self.test_clock {
            return Err((
                StatusCode::FORBIDDEN,
                "the clock is the real one: start the server with --test-clock".into(),
            ));
        }
        if self.engine.clock.now().since(engine::Clock::wall()).saturating_add(span) > ADVANCE_MAX {
            return Err((StatusCode::BAD_REQUEST, "the clock can run at most 100 years ahead".into()));
        }
        self.engine.advance_clock(span).await;
        Ok(())
    }
}
