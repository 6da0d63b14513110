//! The processes of one run, from the first start to the audit.

use std::sync::Arc;
use std::time::Duration;

use engine::{Engine, Policies, Settings};
use store::Location;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::clients::User;
use crate::definitions;
use crate::history::{Event, Fault};
use crate::plan::{one_in, pick};
use crate::world::{Weather, World, millis_below};

/// How long clients work with one process, in milliseconds.
const WORK_MILLIS_MAX: u64 = 30_000;
/// Longer than a hanging call, which a clean stop waits for.
const STOP_PATIENCE: Duration = Duration::from_secs(1800);

type Outcome = Result<(), String>;

pub fn live_all(world: &Arc<World>) -> Outcome {
    let plan = &world.plan;
    live(world, async |user| {
        definitions::create_all(&user.engine, plan).await.map_err(|error| error.to_string())?;
        if plan.prize.is_some() { user.put_up_prizes().await.map_err(|error| error.to_string()) } else { Ok(()) }
    })?;
    for _ in 0..plan.restarts {
        world.set_weather(Weather::Deadly);
        live(world, work_until_the_end)?;
    }
    world.set_weather(Weather::Calm);
    // A restart would hide work that is stuck in memory, and no restart would hide work that is only in memory.
    let restarts_for_audit = one_in(2);
    live(world, async |user| {
        world.set_weather(Weather::Rough);
        let users = start_users(user);
        sleep(millis_below(WORK_MILLIS_MAX)).await;
        world.set_weather(Weather::Calm);
        timeout(STOP_PATIENCE, users.join_all()).await.map_err(|_| "a client is never answered")?;
        user.await_rest().await?;
        if restarts_for_audit { Ok(()) } else { user.audit().await }
    })?;
    if restarts_for_audit { live(world, User::audit) } else { Ok(()) }
}

/// Starts the engine, and ends its process when `work` is done or a fault kills it.
fn live(world: &Arc<World>, work: impl AsyncFnOnce(&User) -> Outcome) -> Outcome {
    let settings = Settings {
        shards: world.plan.shards.try_into().ok(),
        policies: Policies::Warn,
        ..Settings::for_tests(Location::Memory)
    };
    world.run_process(async {
        let since = world.next_position();
        let engine = match Engine::simulate(settings, world.clone()) {
            Ok(engine) => engine,
            Err(_) if world.has_seen(Event::Fault(Fault::ReadFailed), since) => return Ok(()),
            Err(error) => return Err(format!("the engine does not start: {error}")),
        };
        world.follow(&engine.clock);
        world.record(Event::Started);
        let user = User { world: world.clone(), engine };
        let outcome = tokio::select! {
            biased;
            () = world.crashed.notified() => Ok(()),
            outcome = work(&user) => outcome,
        };
        if !world.has_seen(Event::Stopped, since) {
            world.record(Event::Fault(Fault::Crash));
        }
        if world.is_spinning() { Err("the engine never rests".into()) } else { outcome }
    })
}

fn start_users(user: &User) -> JoinSet<()> {
    let mut users = JoinSet::new();
    user.start_clients(&mut users);
    user.start_rivals(&mut users);
    users.spawn(user.clone().operate());
    users
}

async fn work_until_the_end(user: &User) -> Outcome {
    let (User { world, engine }, since, mut users) = (user, user.world.next_position(), start_users(user));
    if !one_in(3) {
        world.crash_after(fastrand::u32(..pick([20, 300, 1500])));
    }
    _ = timeout(millis_below(WORK_MILLIS_MAX), engine.stopping().cancelled()).await;
    if world.has_seen(Event::Fault(Fault::CommitFatal), since) || (!engine.stopping().is_cancelled() && one_in(2)) {
        return Ok(());
    }
    let stop = async {
        engine.drain().await;
        engine.close().await
    };
    // Requests are served while it stops, but a hanging call makes that long.
    let leave = async {
        sleep(millis_below(2000)).await;
        users.abort_all();
    };
    match tokio::join!(biased; timeout(STOP_PATIENCE, stop), leave).0.map_err(|_| "the engine does not stop")? {
        Ok(()) => _ = world.record(Event::Stopped),
        Err(_) if world.has_seen(Event::Fault(Fault::CommitFatal), since) => {}
        Err(reason) => return Err(format!("the engine gave up: {reason}")),
    }
    Ok(())
}
