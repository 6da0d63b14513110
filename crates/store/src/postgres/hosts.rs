//! Takes apart a URL that names several hosts. tokio-postgres would try them in one call, in which a host that has gone
//! silent keeps the rest from their turn.

use tokio_postgres::Config;
use tokio_postgres::config::{Host, TargetSessionAttrs};

/// The same settings for each host, and at least one.
pub fn split(all: &Config) -> Vec<Config> {
    let count = all.get_hosts().len().max(all.get_hostaddrs().len()).max(1);
    let for_host = |index: usize| {
        let mut one = without_hosts(all);
        all.get_hosts().get(index).map(|host| match host {
            Host::Tcp(name) => one.host(name),
            Host::Unix(folder) => one.host_path(folder),
        });
        all.get_hostaddrs().get(index).map(|address| one.hostaddr(*address));
        all.get_ports().get(index).or(all.get_ports().first()).map(|port| one.port(*port));
        one
    };
    (0..count).map(for_host).collect()
}

fn without_hosts(all: &Config) -> Config {
    let mut one = Config::new();
    all.get_user().map(|user| one.user(user));
    all.get_password().map(|password| one.password(password));
    all.get_dbname().map(|name| one.dbname(name));
    all.get_options().map(|options| one.options(options));
    all.get_application_name().map(|name| one.application_name(name));
    all.get_connect_timeout().map(|timeout| one.connect_timeout(*timeout));
    all.get_tcp_user_timeout().map(|timeout| one.tcp_user_timeout(*timeout));
    all.get_keepalives_interval().map(|interval| one.keepalives_interval(interval));
    all.get_keepalives_retries().map(|retries| one.keepalives_retries(retries));
    one.keepalives(all.get_keepalives()).keepalives_idle(all.get_keepalives_idle());
    one.ssl_mode(all.get_ssl_mode()).ssl_negotiation(all.get_ssl_negotiation());
    one.channel_binding(all.get_channel_binding()).load_balance_hosts(all.get_load_balance_hosts());
    one.target_session_attrs(match all.get_target_session_attrs() {
        // A standby would answer reads from the past.
        TargetSessionAttrs::Any => TargetSessionAttrs::ReadWrite,
        chosen => chosen,
    });
    one
}

#[test]
fn each_host_keeps_every_setting_and_must_take_writes() {
    let options = "options=-cjit%3Doff&application_name=a&connect_timeout=3&tcp_user_timeout=4&keepalives=0\
        &keepalives_idle=5&keepalives_interval=6&keepalives_retries=7&sslmode=require&sslnegotiation=direct\
        &channel_binding=require&load_balance_hosts=random";
    let config = |hosts, more| format!("postgres://u:p@{hosts}/d?{options}{more}").parse::<Config>().unwrap();
    let expected = ["first:1", "%2Ftmp:2"].map(|host| config(host, "&target_session_attrs=read-write"));
    assert_eq!(split(&config("first:1,%2Ftmp:2", "")), expected);
}
