//! Whether a connection is to the server itself, or to a pooler that may give each transaction another one.
//!
//! At login a client is told the process id with which to cancel its queries. A pooler makes one up, since it has
//! to pass a cancel on to whichever server process the client has at the time.

use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};
use tokio_postgres::{Client, Error};

pub async fn is_direct(client: &Client) -> Result<bool, Error> {
    let actual: i32 = client.query_typed_one("SELECT pg_backend_pid()", &[]).await?.try_get(0)?;
    Ok(process_id_at_login(client).await? == Some(actual))
}

/// The driver shows the id only inside a cancel request, so one is written to memory. It ends in the id and a key.
async fn process_id_at_login(client: &Client) -> Result<Option<i32>, Error> {
    let mut request = Vec::new();
    client.cancel_token().cancel_query_raw(Recorder(&mut request), NoHandshake).await?;
    Ok(request.last_chunk::<8>().and_then(|end| end.first_chunk()).map(|id| i32::from_be_bytes(*id)))
}

/// Keeps what is written to it. All that is ever read from it is whether it accepts TLS.
struct Recorder<'a>(&'a mut Vec<u8>);

impl AsyncRead for Recorder<'_> {
    fn poll_read(self: Pin<&mut Self>, _: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        buffer.put_slice(b"S");
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Recorder<'_> {
    fn poll_write(mut self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.0.extend(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl TlsStream for Recorder<'_> {
    fn channel_binding(&self) -> ChannelBinding {
        ChannelBinding::none()
    }
}

struct NoHandshake;

impl<'a> TlsConnect<Recorder<'a>> for NoHandshake {
    type Stream = Recorder<'a>;
    type Error = io::Error;
    type Future = Ready<io::Result<Recorder<'a>>>;

    fn connect(self, recorder: Recorder<'a>) -> Self::Future {
        ready(Ok(recorder))
    }
}
