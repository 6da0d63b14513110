//! The services that a remote can serve, and the ARNs of their resources.

use serde::Deserialize;

use super::RemoteFailure;

/// A service, spelled in the config file as in its ARNs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Service {
    Events,
    Firehose,
    Kinesis,
    Lambda,
    Logs,
    Sns,
    Sqs,
    /// Step Functions.
    States,
}

impl Service {
    const ALL: [Self; 8] =
        [Self::Events, Self::Firehose, Self::Kinesis, Self::Lambda, Self::Logs, Self::Sns, Self::Sqs, Self::States];

    /// Its name in ARNs, host names and signatures.
    pub fn name(self) -> &'static str {
        match self {
            Self::Events => "events",
            Self::Firehose => "firehose",
            Self::Kinesis => "kinesis",
            Self::Lambda => "lambda",
            Self::Logs => "logs",
            Self::Sns => "sns",
            Self::Sqs => "sqs",
            Self::States => "states",
        }
    }

    /// What precedes the name in the ARN of the one kind of resource that we call.
    fn resource_prefix(self) -> &'static str {
        match self {
            Self::Events => "event-bus/",
            Self::Firehose => "deliverystream/",
            Self::Kinesis => "stream/",
            Self::Lambda => "function:",
            Self::Logs => "log-group:",
            Self::Sns | Self::Sqs => "",
            Self::States => "stateMachine:",
        }
    }
}

/// The ARN of a resource that a remote can serve.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arn<'a> {
    pub text: &'a str,
    pub service: Service,
    /// Only letters, digits and hyphens, as it goes into host names and signatures.
    pub region: &'a str,
    pub account: &'a str,
    pub name: &'a str,
}

impl<'a> Arn<'a> {
    pub fn parse(text: &'a str) -> Result<Self, RemoteFailure> {
        Self::split(text).ok_or_else(|| RemoteFailure::invalid(format!("{text} is not an ARN that a remote can serve")))
    }

    fn split(text: &'a str) -> Option<Self> {
        let mut parts = text.strip_prefix("arn:")?.splitn(5, ':').skip(1);
        let (service, region, account, resource) = (parts.next()?, parts.next()?, parts.next()?, parts.next()?);
        let service = Service::ALL.into_iter().find(|known| known.name() == service)?;
        let name = resource.strip_prefix(service.resource_prefix())?;
        (is_region(region) && !name.is_empty()).then_some(Self { text, service, region, account, name })
    }

    pub fn is_fifo(&self) -> bool {
        self.name.ends_with(".fifo")
    }

    /// AWS's own endpoint, if the region is shaped like one of AWS's.
    pub fn aws_endpoint(&self, host_prefix: &str) -> Option<String> {
        Some(format!("https://{host_prefix}{}.{}.{}", self.service.name(), self.region, self.aws_domain()?))
    }

    /// The region in which to assume a role.
    pub fn sts_region(&self) -> &'a str {
        if self.aws_domain().is_some() { self.region } else { "us-east-1" }
    }

    /// Users write ARNs, and under a "region" such as `s3` a host name would be somebody's bucket.
    fn aws_domain(&self) -> Option<&'static str> {
        let (area, rest) = self.region.split_once('-')?;
        match (area, rest.split('-').next()?) {
            ("cn", _) => Some("amazonaws.com.cn"),
            ("eusc", _) => Some("amazonaws.eu"),
            ("us", "iso") => Some("c2s.ic.gov"),
            ("us", "isob") => Some("sc2s.sgov.gov"),
            ("us", "isof") => Some("csp.hci.ic.gov"),
            ("eu", "isoe") => Some("cloud.adc-e.uk"),
            _ if area.len() == 2 && area.bytes().all(|byte| byte.is_ascii_lowercase()) => Some("amazonaws.com"),
            _ => None,
        }
    }
}

pub(super) fn is_region(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_aws_regions_have_an_aws_endpoint() {
        let endpoint = |region: &str, prefix| {
            Arn::parse(&format!("arn:aws:states:{region}:111122223333:stateMachine:m")).ok()?.aws_endpoint(prefix)
        };
        assert_eq!(endpoint("eu-west-1", "").unwrap(), "https://states.eu-west-1.amazonaws.com");
        assert_eq!(endpoint("us-gov-west-1", "sync-").unwrap(), "https://sync-states.us-gov-west-1.amazonaws.com");
        assert_eq!(endpoint("cn-north-1", "").unwrap(), "https://states.cn-north-1.amazonaws.com.cn");
        assert_eq!(endpoint("us-iso-east-1", "").unwrap(), "https://states.us-iso-east-1.c2s.ic.gov");
        assert_eq!(endpoint("eu-isoe-west-1", "").unwrap(), "https://states.eu-isoe-west-1.cloud.adc-e.uk");
        for region in ["", "s3", "s3-us-west-2", "us-east-1.a.test/", "us-east-1@a"] {
            assert_eq!(endpoint(region, ""), None, "{region}");
        }
    }

    #[test]
    fn roles_are_assumed_only_in_aws_regions() {
        assert_eq!(Arn::parse("arn:aws:sqs:eu-west-1:111122223333:q").unwrap().sts_region(), "eu-west-1");
        assert_eq!(Arn::parse("arn:aws:sqs:s3:111122223333:q").unwrap().sts_region(), "us-east-1");
    }
}
