//! What RabbitMQ says of itself before a client logs in.

use futures::{AsyncReadExt, AsyncWriteExt};
use lapin::{tcp::AMQPUriTcpExt, types::parsing::parse_field_table, uri::AMQPUri};

const PROTOCOL_HEADER: &[u8] = b"AMQP\0\0\x09\x01";
/// Before tuning, no frame may be larger.
const LARGEST_GREETING: u32 = 8192;

/// lapin does not keep the server's properties, so they are read from the first frame of another connection.
pub(super) async fn version(uri: &AMQPUri) -> Option<String> {
    let mut stream = uri.connect_async(&lapin::runtime::default_runtime().ok()?).await.ok()?;
    stream.write_all(PROTOCOL_HEADER).await.and(stream.flush().await).ok()?;
    let mut head = [0; 7];
    stream.read_exact(&mut head).await.ok()?;
    let [_kind, _, _, size @ ..] = head;
    let mut start = vec![0; u32::from_be_bytes(size).min(LARGEST_GREETING) as usize];
    stream.read_exact(&mut start).await.ok()?;
    // They follow the class, the method and the protocol's version.
    let (_, properties) = parse_field_table(start.get(6..)?).ok()?;
    Some(properties.inner().get("version")?.as_long_string()?.to_string())
}
