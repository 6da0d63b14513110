//! Decides which addresses the server may call.
//!
//! It judges socket addresses, never names, so no spelling of a host and no DNS record gets around it.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use parking_lot::Mutex;

/// Cloud metadata services outside the link-local ranges.
const METADATA_ADDRESSES: [IpAddr; 7] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)), // Alibaba Cloud
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),   // Azure's host agent
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),     // Oracle Cloud Classic
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)), // EC2
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23)), // EKS Pod Identity
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)), // Google Cloud
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xc1, 0, 0, 0, 0, 0xa9fe, 0xa9fe)), // Oracle Cloud
];

/// Ports belong to the process, so every client sees the same set.
static RUNTIME_API_PORTS: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());

/// Which addresses a client calls. This server's own Runtime API ports are refused under both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AddressPolicy {
    /// Public, private and loopback addresses, but no link-local, cloud metadata, unspecified or multicast one.
    #[default]
    Guarded,
    /// Those too.
    AllowLinkLocal,
}

/// An address that must not be called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{address} is {kind}, which this server does not call")]
pub struct Refused {
    address: SocketAddr,
    kind: &'static str,
}

impl AddressPolicy {
    pub(crate) fn check(self, address: SocketAddr) -> Result<(), Refused> {
        let ip = reached_by(address.ip());
        let kind = if (ip.is_loopback() || ip.is_unspecified()) && RUNTIME_API_PORTS.lock().contains(&address.port()) {
            "the Runtime API of a function"
        } else if self == Self::AllowLinkLocal {
            return Ok(());
        } else if METADATA_ADDRESSES.contains(&ip) {
            "a cloud metadata address"
        } else if is_link_local(ip) {
            "a link-local address"
        } else if ip.is_unspecified() || ip.is_multicast() || ip == Ipv4Addr::BROADCAST {
            "not the address of one host"
        } else {
            return Ok(());
        };
        Err(Refused { address, kind })
    }
}

fn is_link_local(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}

/// The IPv4 address inside a mapped, compatible or NAT64 address; otherwise the address itself.
fn reached_by(ip: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = ip else { return ip };
    match v6.segments() {
        _ if v6.is_loopback() => ip,
        [0, 0, 0, 0, 0, 0 | 0xffff, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..] => {
            Ipv4Addr::from_bits(v6.to_bits() as u32).into()
        }
        _ => ip,
    }
}

/// Keeps every client away from a loopback port until dropped.
#[derive(Debug)]
pub struct RuntimeApiPort(u16);

impl RuntimeApiPort {
    pub fn reserve(port: u16) -> Self {
        RUNTIME_API_PORTS.lock().insert(port);
        Self(port)
    }
}

impl Drop for RuntimeApiPort {
    fn drop(&mut self) {
        RUNTIME_API_PORTS.lock().remove(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::AddressPolicy::{AllowLinkLocal, Guarded};
    use super::*;

    fn allows(policy: AddressPolicy, ip: &str, port: u16) -> bool {
        policy.check(SocketAddr::new(ip.parse().unwrap(), port)).is_ok()
    }

    #[test]
    fn ordinary_addresses_are_allowed() {
        for ip in ["127.0.0.1", "::1", "10.0.0.1", "192.168.1.1", "203.0.113.7", "fd00::1", "::ffff:10.0.0.1"] {
            assert!(allows(Guarded, ip, 80), "{ip}");
        }
    }

    #[test]
    fn special_addresses_are_refused_unless_configured() {
        let v4 = ["169.254.169.254", "169.254.170.2", "100.100.100.200", "0.0.0.0", "224.0.0.1", "255.255.255.255"];
        let inside_v6 =
            v4.iter().flat_map(|ip| ["", "::ffff:", "::", "64:ff9b::"].map(|prefix| format!("{prefix}{ip}")));
        for ip in inside_v6.chain(["fe80::1", "fd00:ec2::254", "::", "ff02::1"].map(String::from)) {
            assert!(!allows(Guarded, &ip, 80), "{ip}");
            assert!(allows(AllowLinkLocal, &ip, 80), "{ip}");
        }
    }

    #[test]
    fn runtime_api_ports_are_always_refused_while_reserved() {
        let port = RuntimeApiPort::reserve(9);
        for ip in ["127.0.0.1", "::ffff:127.0.0.1", "::1", "0.0.0.0"] {
            assert!(!allows(AllowLinkLocal, ip, 9), "{ip}");
        }
        assert!(allows(Guarded, "10.0.0.1", 9));
        drop(port);
        assert!(allows(Guarded, "127.0.0.1", 9));
    }
}
