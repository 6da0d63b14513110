//! Generates the wire types from the AWS service models.

pub fn run() -> anyhow::Result<()> {
    anyhow::bail!("there are no service models to generate from")
}
