//! Configures a bucket's client from the `AWS_*` variables and, over those, Hadoop's `fs.s3a.*` settings.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use object_store::{ClientConfigKey, RetryConfig, StaticCredentialProvider};
use skep_core::Settings;
use skep_core::settings::{parse_bytes, parse_duration};
use url::Url;

use crate::s3_http::Throttle;

/// S3 refuses a smaller part.
const LEAST_PART: u64 = 5 << 20;
const CUSTOMER_KEY: &str = "aws_sse_customer_key_base64";

pub(crate) struct S3Settings {
    pub builder: AmazonS3Builder,
    pub part_size: u64,
    pub throttle: Throttle,
    /// What a store may echo in an error, and must not be shown.
    pub secrets: Vec<String>,
}

fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message.into())
}

/// The client knows its keys about encryption only by their names.
fn encryption_key(name: &str) -> Key {
    name.parse().expect("the client has this key")
}

/// `builder`, for a bucket that has turned out to be in `region`. AWS has an endpoint for each region.
pub(crate) fn in_region(builder: AmazonS3Builder, region: &str) -> AmazonS3Builder {
    let moved = |endpoint: String| {
        let start = endpoint.strip_suffix(".amazonaws.com")?;
        let service = start.rfind("s3")?;
        let old_region = start[service + "s3".len()..].trim_start_matches(['.', '-']);
        let is_public = start[..service].ends_with(['/', '.'])
            && !old_region.contains('.')
            && !old_region.starts_with("accelerate");
        is_public.then(|| format!("{}s3.{region}.amazonaws.com", &start[..service]))
    };
    match builder.get_config_value(&Key::S3Endpoint).and_then(moved) {
        Some(endpoint) => builder.with_config(Key::S3Endpoint, endpoint).with_region(region),
        None => builder.with_region(region),
    }
}

/// The settings as one bucket sees them: `fs.s3a.bucket.NAME.key` wins over `fs.s3a.key`.
struct Lookup<'a> {
    bucket: &'a str,
    settings: &'a Settings,
}

impl Lookup<'_> {
    fn text(&self, key: &str) -> Option<String> {
        self.text_of_any(&[key])
    }

    /// The value of a setting that has several names. The bucket's own wins under any of them.
    fn text_of_any(&self, keys: &[&str]) -> Option<String> {
        let own = keys.iter().map(|key| format!("fs.s3a.bucket.{}.{key}", self.bucket));
        let common = keys.iter().map(|key| format!("fs.s3a.{key}"));
        let value = own.chain(common).find_map(|name| self.settings.reveal(&name));
        value.map(str::trim).filter(|value| !value.is_empty()).map(str::to_owned)
    }

    fn throttle(&self) -> io::Result<Throttle> {
        let retries = self.parsed("retry.throttle.limit", "a whole number", |value| value.parse().ok())?;
        let interval = self.parsed("retry.throttle.interval", "a time such as 500ms", |value| {
            parse_duration(value, Duration::from_millis(1))
        })?;
        Ok(Throttle {
            retries: retries.unwrap_or(20),
            interval: interval.unwrap_or(Duration::from_millis(500)),
        })
    }

    /// Nothing that Hadoop would encrypt may be written in the clear, or under another key.
    fn encryption(&self, mut builder: AmazonS3Builder) -> io::Result<AmazonS3Builder> {
        if self.text("encryption.context").is_some() {
            return Err(invalid("Skep does not support fs.s3a.encryption.context"));
        }
        let method_key = encryption_key("aws_server_side_encryption");
        if let Some(algorithm) =
            self.text_of_any(&["encryption.algorithm", "server-side-encryption-algorithm"])
        {
            let method = match algorithm.to_uppercase().as_str() {
                "AES256" => "AES256",
                "SSE-KMS" => "aws:kms",
                "DSSE-KMS" => "aws:kms:dsse",
                "SSE-C" => "sse-c",
                "CSE-KMS" | "CSE-CUSTOM" => {
                    return Err(invalid(format!(
                        "fs.s3a.encryption.algorithm={algorithm} is client-side encryption, which Skep does not support"
                    )));
                }
                _ => {
                    return Err(invalid(
                        "fs.s3a.encryption.algorithm must be AES256, SSE-KMS, DSSE-KMS or SSE-C",
                    ));
                }
            };
            builder = builder.with_config(method_key, method);
        }
        let key = self.text_of_any(&["encryption.key", "server-side-encryption.key"]);
        match (builder.get_config_value(&method_key).as_deref(), key) {
            (Some("aws:kms"), Some(key)) => Ok(builder.with_sse_kms_encryption(key)),
            (Some("aws:kms:dsse"), Some(key)) => Ok(builder.with_dsse_kms_encryption(key)),
            (Some("sse-c"), Some(key)) => Ok(builder.with_ssec_encryption(key)),
            (_, Some(_)) => Err(invalid(
                "fs.s3a.encryption.key needs fs.s3a.encryption.algorithm SSE-KMS, DSSE-KMS or SSE-C",
            )),
            (Some("sse-c"), None) if builder.get_config_value(&encryption_key(CUSTOMER_KEY)).is_none() => {
                Err(invalid("SSE-C needs its key in fs.s3a.encryption.key"))
            }
            (_, None) => Ok(builder),
        }
    }

    fn parsed<T>(
        &self,
        key: &str,
        allowed: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> io::Result<Option<T>> {
        let bad = |value| invalid(format!("'{value}' is not a value for fs.s3a.{key}; expected {allowed}"));
        self.text(key).map(|value| parse(&value).ok_or_else(|| bad(value.clone()))).transpose()
    }

    fn flag(&self, key: &str) -> io::Result<Option<bool>> {
        self.parsed(key, "true or false", |value| value.to_lowercase().parse().ok())
    }

    fn address(&self, mut builder: AmazonS3Builder) -> io::Result<AmazonS3Builder> {
        let mut in_host = self.flag("path.style.access")? == Some(false);
        let inherited = [Key::S3Endpoint, Key::Endpoint].iter().find_map(|key| builder.get_config_value(key));
        if let Some(given) = self.text("endpoint").or(inherited) {
            let scheme = if self.flag("connection.ssl.enabled")? == Some(false) { "http" } else { "https" };
            let url = Url::parse(&if given.contains("://") { given } else { format!("{scheme}://{given}") });
            let usable = |url: &Url| matches!(url.scheme(), "http" | "https") && url.username().is_empty();
            let bad =
                || invalid("the S3 endpoint must be a host, or an http:// or https:// URL with no user");
            let mut url = url.ok().filter(usable).ok_or_else(bad)?;
            match url.domain().filter(|_| in_host).map(|domain| format!("{}.{domain}", self.bucket)) {
                Some(host) => url.set_host(Some(&host)).map_err(|_| bad())?,
                None => in_host = false,
            }
            let endpoint = url.as_str().trim_end_matches('/');
            builder = builder.with_endpoint(endpoint).with_config(Key::S3Endpoint, endpoint);
            builder = builder.with_allow_http(url.scheme() == "http");
        }
        if let Some(region) = self.text("endpoint.region") {
            builder = builder.with_region(region);
        }
        Ok(if in_host { builder.with_virtual_hosted_style_request(true) } else { builder })
    }
}

impl S3Settings {
    /// Adds `settings` to `builder`, which holds what the environment says.
    pub fn new(builder: AmazonS3Builder, bucket: &str, settings: &Settings) -> io::Result<Self> {
        if bucket.is_empty()
            || !bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
        {
            return Err(invalid(format!("'{bucket}' is not the name of a bucket")));
        }
        let lookup = Lookup { bucket, settings };
        let retries = lookup.parsed("retry.limit", "a whole number", |value| value.parse().ok())?;
        let retry = RetryConfig {
            max_retries: retries.unwrap_or(7),
            retry_timeout: Duration::from_secs(240),
            ..RetryConfig::default()
        };
        let part_size = lookup.parsed("multipart.size", "a size of 5M or more", |value| {
            parse_bytes(value).filter(|size| *size >= LEAST_PART)
        })?;
        let builder = lookup.address(builder.with_bucket_name(bucket).with_retry(retry))?;
        let mut builder = lookup.encryption(builder)?;
        if std::env::var_os("AWS_TIMEOUT").is_none() {
            builder = builder.with_config(Key::Client(ClientConfigKey::Timeout), "120s");
        }

        let inherited = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token, encryption_key(CUSTOMER_KEY)]
            .map(|key| builder.get_config_value(&key));
        let given = ["access.key", "secret.key", "session.token"].map(|key| lookup.text(key));
        let secrets =
            inherited.iter().chain(&given).flatten().filter(|text| !text.is_empty()).cloned().collect();
        match given {
            [Some(key_id), Some(secret_key), token] => {
                let credential = AwsCredential { key_id, secret_key, token };
                builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(credential)));
            }
            [None, None, None] => {}
            _ => return Err(invalid("fs.s3a.access.key and fs.s3a.secret.key must be set together")),
        }
        Ok(Self { builder, part_size: part_size.unwrap_or(16 << 20), throttle: lookup.throttle()?, secrets })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn configure(pairs: &[(&str, &str)]) -> io::Result<S3Settings> {
        let mut settings = Settings::default();
        for (key, value) in pairs {
            settings.set(&format!("fs.s3a.{key}"), value).unwrap();
        }
        assert!(!format!("{settings:?} {:?}", settings.all()).contains("hunter2"));
        S3Settings::new(AmazonS3Builder::new(), "b", &settings)
    }

    #[test]
    fn endpoints_are_spelled_as_hadoop_reads_them() {
        for (pairs, expected) in [
            (&[("endpoint", "store.example")][..], "https://store.example"),
            (
                &[("endpoint", "store.example:9"), ("connection.ssl.enabled", "false")],
                "http://store.example:9",
            ),
            (&[("endpoint", "store.example"), ("path.style.access", "false")], "https://b.store.example"),
            (&[("endpoint", "http://127.0.0.1:9"), ("path.style.access", "false")], "http://127.0.0.1:9"),
            (&[("endpoint", "all.example"), ("bucket.b.endpoint", "own.example")], "https://own.example"),
        ] {
            assert_eq!(configure(pairs).unwrap().builder.get_config_value(&Key::Endpoint).unwrap(), expected);
        }
    }

    #[test]
    fn only_a_public_endpoint_of_aws_follows_the_region() {
        for (given, expected) in [
            ("https://s3.amazonaws.com", "https://s3.eu-north-1.amazonaws.com"),
            ("https://s3-us-west-2.amazonaws.com", "https://s3.eu-north-1.amazonaws.com"),
            ("https://s3.logs.s3.us-west-2.amazonaws.com", "https://s3.logs.s3.eu-north-1.amazonaws.com"),
            ("https://s3-fips.us-west-2.amazonaws.com", "https://s3-fips.us-west-2.amazonaws.com"),
            (
                "https://bucket.v.s3.us-west-2.vpce.amazonaws.com",
                "https://bucket.v.s3.us-west-2.vpce.amazonaws.com",
            ),
            ("https://s3.store.example", "https://s3.store.example"),
        ] {
            let builder = in_region(configure(&[("endpoint", given)]).unwrap().builder, "eu-north-1");
            assert_eq!(builder.get_config_value(&Key::S3Endpoint).unwrap(), expected);
            assert_eq!(builder.get_config_value(&Key::Region).unwrap(), "eu-north-1");
        }
    }

    #[test]
    fn bad_settings_are_named() {
        for (key, value, words) in [
            ("secret.key", "hunter2", "set together"),
            ("multipart.size", "1M", "5M or more"),
            ("path.style.access", "maybe", "true or false"),
            ("endpoint", "ftp://store.example", "endpoint"),
            ("encryption.algorithm", "CSE-KMS", "client-side"),
            ("server-side-encryption-algorithm", "CSE-CUSTOM", "client-side"),
            ("encryption.algorithm", "rot13", "must be AES256"),
            ("encryption.algorithm", "SSE-C", "needs its key"),
            ("encryption.key", "alias/sales", "needs fs.s3a.encryption.algorithm"),
            ("retry.throttle.interval", "soon", "a time"),
        ] {
            let message = configure(&[(key, value)]).err().unwrap().to_string();
            assert!(message.contains(words), "{message}");
        }
    }
}
