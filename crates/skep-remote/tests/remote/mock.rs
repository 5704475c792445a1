//! An HTTP server that answers as a test tells it to, and keeps the requests.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;
use skep_core::Settings;
use skep_remote::Router;

#[derive(Clone)]
pub struct Request {
    pub method: String,
    target: String,
    headers: BTreeMap<String, String>,
    pub body: String,
}

impl Request {
    fn read(socket: &TcpStream) -> Option<Self> {
        let mut input = BufReader::new(socket);
        let mut lines = (&mut input).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let first = lines.next()?;
        let (method, target) = first.strip_suffix(" HTTP/1.1")?.split_once(' ')?;
        let header =
            |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()));
        let headers: BTreeMap<String, String> = lines.filter_map(header).collect();
        let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
        let mut body = String::new();
        input.take(length).read_to_string(&mut body).ok()?;
        Some(Self { method: method.into(), target: target.into(), headers, body })
    }

    /// Empty if it was not sent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.target.split(['?', '&']).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }
}

#[derive(Clone)]
pub struct Answer {
    status: u16,
    headers: String,
    body: String,
}

impl Answer {
    pub fn new(status: u16, body: &str) -> Self {
        let answer = Self { status, headers: String::new(), body: body.into() };
        answer.with("ETag", "\"1\"").with("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT")
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }
}

/// A page of a listing. A key that ends in a slash is a directory's marker.
pub fn listing(keys: &[&str], next_page: Option<usize>) -> Answer {
    let mut xml = String::from("<ListBucketResult>");
    for key in keys {
        let size = if key.ends_with('/') { 0 } else { 4 };
        xml += &format!("<Contents><Key>{key}</Key><Size>{size}</Size>");
        xml += "<LastModified>2024-01-01T00:00:00Z</LastModified></Contents>";
    }
    if let Some(page) = next_page {
        xml +=
            &format!("<IsTruncated>true</IsTruncated><NextContinuationToken>{page}</NextContinuationToken>");
    }
    Answer::new(200, &(xml + "</ListBucketResult>"))
}

pub struct Mock {
    address: SocketAddr,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Mock {
    /// `answer` is given each request, and how many came before it.
    pub fn start(answer: impl Fn(&Request, usize) -> Answer + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { address: listener.local_addr().unwrap(), requests: Arc::default() };
        let requests = mock.requests.clone();
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let Some(request) = Request::read(&socket) else { continue };
                let Answer { status, headers, body } = answer(&request, requests.lock().len());
                let length = body.len();
                let body = if request.method == "HEAD" { "" } else { &body };
                requests.lock().push(request);
                let head =
                    format!("HTTP/1.1 {status} Mock\r\nConnection: close\r\nContent-Length: {length}\r\n");
                socket.write_all(format!("{head}{headers}\r\n{body}").as_bytes()).ok();
            }
        });
        mock
    }

    /// Storage whose buckets are all here, with more `settings` below `fs.s3a`.
    pub fn router(&self, settings: &[(&str, &str)]) -> Router {
        let endpoint = format!("http://{}", self.address);
        let own = [
            ("endpoint", endpoint.as_str()),
            ("endpoint.region", "us-east-1"),
            ("access.key", "mock-access"),
            ("secret.key", "mock-secret"),
        ];
        let mut all = Settings::default();
        for (key, value) in own.iter().chain(settings) {
            all.set(&format!("fs.s3a.{key}"), value).unwrap();
        }
        Router::new(&all)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().clone()
    }
}
