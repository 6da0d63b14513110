//! `queuebridge demo`: a server in memory, and a small shop that uses it through the ordinary APIs.
//!
//! Three things go wrong on purpose. A function is sometimes unavailable, so its rule retries. A queue lacks the policy
//! that would admit its rule, which is for the user to mend. And a consumer cannot handle some of its messages.

use std::io::{Write, stdout};
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::{Args, FromArgMatches};
use engine::access::DEFAULT_ACCOUNT;
use http::{Request, StatusCode};
use outbound::client::{AddressPolicy, Client, Limits, parse_url};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use super::serve::Serve;
use crate::auth::keys::ID_VARIABLE;
use crate::control::operator::DEFAULT_REGION;

const ORDER_PAUSE: Duration = Duration::from_millis(400);
const LIMITS: Limits = Limits { timeout: Duration::from_secs(30), body_bytes_max: 16 << 20 };
/// Keeps a demo that is left running small.
const RETENTION_SECONDS: &str = "3600";
const COUNTRIES: [&str; 7] = ["DE", "US", "JP", "BR", "IN", "FR", "KE"];
/// The carrier does not go there.
const UNSERVED_COUNTRY: &str = "AQ";

#[derive(Args)]
pub struct Demo {
    /// A loopback address
    #[arg(long, default_value = "127.0.0.1:4566", value_name = "ADDR")]
    listen: String,
}

impl Demo {
    pub async fn run(self) -> anyhow::Result<()> {
        ensure!(std::env::var_os(ID_VARIABLE).is_none(), "the demo runs without keys: unset {ID_VARIABLE}");
        let function = format!("charge-card={}", start_card_service().await?);
        let flags = ["serve", "--listen", &self.listen, "--store", "memory", "--function", &function];
        // Variables that are meant for a real server must not reach this one.
        let command = Serve::augment_args(clap::Command::new("serve")).mut_args(|flag| flag.env(None));
        let serve = Serve::from_arg_matches(&command.try_get_matches_from(flags).unwrap_or_else(|error| error.exit()))?;
        let (started, url) = oneshot::channel();
        let server = serve.run_with(|engine| _ = started.send(engine.settings.endpoint_url.clone()));
        let shop = async {
            Shop { url: url.await?, client: Client::trusting(AddressPolicy::default(), Default::default()) }.run().await
        };
        tokio::select! {
            biased;
            outcome = server => outcome.context("the demo's server stopped; --listen gives it another address"),
            outcome = shop => outcome,
        }
    }
}

/// Returns its URL.
async fn start_card_service() -> anyhow::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}/", listener.local_addr()?);
    let charge = async || if fastrand::u8(..5) == 0 { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(charge)).into_future());
    Ok(url)
}

fn arn(service: &str, resource: &str) -> String {
    wire::Arn::new(service, DEFAULT_REGION, DEFAULT_ACCOUNT, resource).to_string()
}

struct Shop {
    url: String,
    client: Client,
}

impl Shop {
    async fn run(&self) -> anyhow::Result<()> {
        self.create_queues().await?;
        self.create_rules().await?;
        self.create_pipe().await?;
        let url = &self.url;
        writeln!(
            stdout(),
            "A small shop is running in memory. Its console is at\n\n  {url}/console\n\n\
             Large orders are not reaching the queue fraud-review. Find out why there, or from another terminal:\n\n  \
             export AWS_ENDPOINT_URL={url} AWS_REGION={DEFAULT_REGION}\n  \
             queuebridge status\n  \
             queuebridge peek shop-dlq --causes\n  \
             queuebridge redrive shipments-dlq --dry-run\n\n\
             Ctrl-C ends it, and nothing is kept."
        )?;
        // The user may delete or change any part, so from here on a refused call is no reason to stop.
        for number in 1_u64.. {
            _ = self.order(number).await;
            _ = self.ship().await;
            tokio::time::sleep(ORDER_PAUSE).await;
        }
        Ok(())
    }

    async fn post(&self, path: &str, headers: &[(&str, &str)], body: Value) -> anyhow::Result<Value> {
        let request = Request::post(parse_url(&format!("{}{path}", self.url))?);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let reply = self.client.send(request.body(body.to_string().into())?, LIMITS).await?;
        ensure!(reply.status.is_success(), "the demo was refused: {}", String::from_utf8_lossy(&reply.body));
        Ok(serde_json::from_slice(&reply.body).unwrap_or_default())
    }

    async fn call(&self, target: &str, body: Value) -> anyhow::Result<Value> {
        self.post("/", &[("content-type", "application/x-amz-json-1.0"), ("x-amz-target", target)], body).await
    }

    async fn create_queues(&self) -> anyhow::Result<()> {
        let admit_rules = |name| {
            let statement = json!({
                "Effect": "Allow",
                "Principal": {"Service": "events.amazonaws.com"},
                "Action": "sqs:SendMessage",
                "Resource": arn("sqs", name),
            });
            json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()
        };
        let redrive =
            |to, receives| json!({"deadLetterTargetArn": arn("sqs", to), "maxReceiveCount": receives}).to_string();
        for (name, mut attributes) in [
            ("shop-dlq", json!({"Policy": admit_rules("shop-dlq")})),
            ("orders", json!({"Policy": admit_rules("orders"), "RedrivePolicy": redrive("shop-dlq", 5)})),
            ("fraud-review", json!({})),
            ("shipments-dlq", json!({})),
            ("shipments", json!({"RedrivePolicy": redrive("shipments-dlq", 2), "VisibilityTimeout": "2"})),
        ] {
            attributes["MessageRetentionPeriod"] = RETENTION_SECONDS.into();
            self.call("AmazonSQS.CreateQueue", json!({"QueueName": name, "Attributes": attributes})).await?;
        }
        Ok(())
    }

    async fn create_rules(&self) -> anyhow::Result<()> {
        self.call("AWSEvents.CreateEventBus", json!({"Name": "shop"})).await?;
        let placed = json!({"detail-type": ["Order Placed"]});
        let large = json!({"detail-type": ["Order Placed"], "detail": {"total": [{"numeric": [">=", 400]}]}});
        let summary = json!({
            "InputPathsMap": {"order": "$.detail.order", "total": "$.detail.total"},
            "InputTemplate": r#"{"review": <order>, "total": <total>}"#,
        });
        let retry_once = json!({"MaximumRetryAttempts": 1});
        for (name, pattern, mut target) in [
            ("fulfil-orders", &placed, json!({"Arn": arn("sqs", "orders")})),
            (
                "charge-orders",
                &placed,
                json!({"Arn": arn("lambda", "function:charge-card"), "RetryPolicy": retry_once}),
            ),
            ("review-large-orders", &large, json!({"Arn": arn("sqs", "fraud-review"), "InputTransformer": summary})),
        ] {
            (target["Id"], target["DeadLetterConfig"]) = ("main".into(), json!({"Arn": arn("sqs", "shop-dlq")}));
            let rule = json!({"Name": name, "EventBusName": "shop", "EventPattern": pattern.to_string()});
            self.call("AWSEvents.PutRule", rule).await?;
            self.call("AWSEvents.PutTargets", json!({"Rule": name, "EventBusName": "shop", "Targets": [target]}))
                .await?;
        }
        Ok(())
    }

    async fn create_pipe(&self) -> anyhow::Result<()> {
        let physical = json!({"body": {"detail": {"digital": [false]}}});
        let pipe = json!({
            "RoleArn": format!("arn:aws:iam::{DEFAULT_ACCOUNT}:role/shop"),
            "Source": arn("sqs", "orders"),
            "SourceParameters": {"FilterCriteria": {"Filters": [{"Pattern": physical.to_string()}]}},
            "Target": arn("sqs", "shipments"),
            "TargetParameters": {"InputTemplate": r#"{"order": <$.body.detail.order>, "to": "<$.body.detail.country>"}"#},
        });
        self.post("/v1/pipes/ship-orders", &[("content-type", "application/json")], pipe).await.map(drop)
    }

    /// The first order meets both lasting faults, so there is something to find at once.
    async fn order(&self, number: u64) -> anyhow::Result<()> {
        let country = if number % 25 == 1 { UNSERVED_COUNTRY } else { COUNTRIES[fastrand::usize(..COUNTRIES.len())] };
        let total = if number % 10 == 1 { fastrand::u32(400..2000) } else { fastrand::u32(5..400) };
        let detail = json!({"order": number, "total": total, "country": country, "digital": number.is_multiple_of(6)});
        let entry = json!({"EventBusName": "shop", "Source": "shop.checkout", "DetailType": "Order Placed", "Detail": detail.to_string()});
        self.call("AWSEvents.PutEvents", json!({"Entries": [entry]})).await.map(drop)
    }

    async fn ship(&self) -> anyhow::Result<()> {
        let answer =
            self.call("AmazonSQS.ReceiveMessage", json!({"QueueUrl": "shipments", "MaxNumberOfMessages": 10})).await?;
        let is_served =
            |message: &&Value| message["Body"].as_str().is_some_and(|body| !body.contains(UNSERVED_COUNTRY));
        for message in answer["Messages"].as_array().into_iter().flatten().filter(is_served) {
            let request = json!({"QueueUrl": "shipments", "ReceiptHandle": message["ReceiptHandle"]});
            self.call("AmazonSQS.DeleteMessage", request).await?;
        }
        Ok(())
    }
}
