//! What a queue URL names.

use crate::settings::Settings;

pub struct QueueUrl<'a> {
    pub region: &'a str,
    pub account: &'a str,
    pub name: &'a str,
}

impl<'a> QueueUrl<'a> {
    /// Reads the last two segments, whatever the host. As on AWS, a bare name will do. What the URL does not tell is
    /// the caller's `region` or `account`.
    pub fn parse(settings: &Settings, url: &'a str, region: &'a str, account: &'a str) -> Self {
        let mut segments = url.trim_end_matches('/').rsplit('/');
        let name = segments.next().unwrap_or_default();
        let account = segments.next().filter(|segment| *segment != wire::OWN_ACCOUNT_SEGMENT).unwrap_or(account);
        Self { region: told_region(settings, url).unwrap_or(region), account, name }
    }

    /// `origin` is the scheme and host by which a caller came.
    pub fn text(&self, settings: &Settings, origin: Option<(&str, &str)>) -> String {
        let Self { region, account, name } = self;
        let (scheme, host) = origin.or_else(|| settings.endpoint_url.split_once("://")).unwrap_or_default();
        match &settings.queue_url_domain {
            Some(domain) => format!("{scheme}://sqs.{region}.{domain}/{account}/{name}"),
            None => format!("{scheme}://{host}/{account}/{name}"),
        }
    }
}

/// Only a URL of the regional form tells its region.
fn told_region<'a>(settings: &Settings, url: &'a str) -> Option<&'a str> {
    let domain = settings.queue_url_domain.as_deref()?;
    let (region, rest) = url.split_once("://sqs.")?.1.split_once('.')?;
    rest.starts_with(domain).then_some(region)
}
