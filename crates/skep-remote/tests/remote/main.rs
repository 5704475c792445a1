//! S3's less usual answers, from a scripted server on loopback. The suite `s3` has a real store.

mod mock;

use std::path::Path;

use mock::{Answer, Mock, listing};
use skep_core::storage::Storage;
use skep_remote::Router;

const SLOW_DOWN: &str = "<Error><Code>SlowDown</Code></Error>";
const QUICK: (&str, &str) = ("retry.throttle.interval", "0ms");

fn write(store: &Router) -> skep_core::storage::Result<()> {
    let mut file = store.create(Path::new("s3a://b/t/f"))?;
    file.write(b"rows")?;
    file.sync()
}

#[test]
fn slow_down_is_waited_out_beyond_the_ordinary_retries() {
    let mock =
        Mock::start(|_, count| if count < 20 { Answer::new(503, SLOW_DOWN) } else { Answer::new(200, "") });
    write(&mock.router(&[QUICK])).unwrap();
    assert_eq!(mock.requests().len(), 21);
    assert!(mock.requests().iter().all(|request| request.body == "rows"));
}

#[test]
fn slow_down_without_end_is_named_and_not_tried_again() {
    let mock = Mock::start(|_, _| Answer::new(503, SLOW_DOWN));
    let message = write(&mock.router(&[QUICK, ("retry.throttle.limit", "3")])).unwrap_err().to_string();
    assert!(message.contains("SlowDown"), "{message}");
    assert_eq!(mock.requests().len(), 4);
}

#[test]
fn slow_down_for_one_key_of_a_delete_is_waited_out() {
    let mock = Mock::start(|_, count| match count {
        0 => listing(&["t/f"], None),
        1..10 => Answer::new(
            200,
            "<DeleteResult><Error><Key>t/f</Key><Code>SlowDown</Code></Error></DeleteResult>",
        ),
        _ => Answer::new(200, "<DeleteResult><Deleted><Key>t/f</Key></Deleted></DeleteResult>"),
    });
    mock.router(&[QUICK]).remove(Path::new("s3a://b/t")).unwrap();
    assert_eq!(mock.requests().len(), 11);
}

#[test]
fn the_buckets_region_is_found_and_kept() {
    let malformed = "<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-north-1</Region></Error>";
    for refusal in
        [Answer::new(301, "").with("x-amz-bucket-region", "eu-north-1"), Answer::new(400, malformed)]
    {
        let mock =
            Mock::start(move |request, _| match request.header("authorization").contains("/eu-north-1/") {
                true => Answer::new(200, ""),
                false => refusal.clone(),
            });
        let store = mock.router(&[]);
        write(&store).unwrap();
        write(&store).unwrap();
        assert_eq!(mock.requests().len(), 3);
    }
}

#[test]
fn hadoops_encryption_settings_reach_the_store() {
    const METHOD: &str = "x-amz-server-side-encryption";
    const KMS_KEY: &str = "x-amz-server-side-encryption-aws-kms-key-id";
    const CUSTOMER_KEY: &str = "x-amz-server-side-encryption-customer-key";
    let secret = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=";
    let kms = [("encryption.algorithm", "SSE-KMS"), ("encryption.key", "alias/all")];
    for (settings, expected) in [
        (&[][..], ["", "", ""]),
        (&[("encryption.algorithm", "AES256")], ["AES256", "", ""]),
        (&kms[..1], ["aws:kms", "", ""]),
        (&kms, ["aws:kms", "alias/all", ""]),
        (
            &[kms[0], kms[1], ("bucket.b.server-side-encryption.key", "alias/own")],
            ["aws:kms", "alias/own", ""],
        ),
        (&[("server-side-encryption-algorithm", "DSSE-KMS"), kms[1]], ["aws:kms:dsse", "alias/all", ""]),
        (&[("encryption.algorithm", "SSE-C"), ("encryption.key", secret)], ["", "", secret]),
    ] {
        let mock = Mock::start(|_, _| Answer::new(200, ""));
        write(&mock.router(settings)).unwrap();
        let request = &mock.requests()[0];
        assert_eq!([METHOD, KMS_KEY, CUSTOMER_KEY].map(|name| request.header(name)), expected);
    }
}

#[test]
fn client_side_encryption_is_refused_for_writing_and_reading() {
    let mock = Mock::start(|_, _| Answer::new(200, "ciphertext").with("x-amz-meta-x-amz-key-v2", "wrapped"));
    let unwritten = write(&mock.router(&[("encryption.algorithm", "CSE-KMS")])).unwrap_err();
    assert!(mock.requests().is_empty());
    let unread =
        mock.router(&[]).open(Path::new("s3a://b/t/f")).and_then(|file| file.read(0..10)).unwrap_err();
    for error in [unwritten, unread] {
        assert!(error.to_string().contains("client-side encryption"), "{error}");
    }
}

/// A store that gives one of `pages` for each request, whatever was asked for.
fn paged(pages: Vec<Vec<&'static str>>) -> Mock {
    Mock::start(move |request, _| match request.method.as_str() {
        "HEAD" => Answer::new(404, ""),
        "POST" => Answer::new(200, "<DeleteResult><Deleted><Key>t/</Key></Deleted></DeleteResult>"),
        _ => {
            let page = request.parameter("continuation-token").map_or(0, |token| token.parse().unwrap());
            listing(&pages[page], Some(page + 1).filter(|next| *next < pages.len()))
        }
    })
}

#[test]
fn a_directory_reads_the_same_wherever_its_listing_is_cut_into_pages() {
    let dir = Path::new("s3a://b/t");
    for keys in [&[][..], &["t/"], &["t/f"], &["t/", "t/f"]] {
        for first_cut in 0..=keys.len() {
            for second_cut in first_cut..=keys.len() {
                let pages = [&keys[..first_cut], &keys[first_cut..second_cut], &keys[second_cut..]];
                let mock = paged(pages.map(<[_]>::to_vec).into());
                let store = mock.router(&[]);
                let has_file = keys.contains(&"t/f");
                assert_eq!(store.status(dir).unwrap().is_some(), !keys.is_empty(), "{pages:?}");
                assert_eq!(store.list(dir).unwrap_or_default().len(), usize::from(has_file), "{pages:?}");
                assert_eq!(store.remove_if_empty(dir).unwrap(), !has_file, "{pages:?}");
                let has_deleted = mock.requests().iter().any(|request| request.method == "POST");
                assert_eq!(has_deleted, keys == ["t/"], "{pages:?}");
            }
        }
    }
}

#[test]
fn a_refused_delete_of_a_marker_is_reported() {
    let refusal = "<DeleteResult><Error><Key>t/</Key><Code>AccessDenied</Code><Message>No</Message></Error></DeleteResult>";
    let mock = Mock::start(move |request, _| match request.method.as_str() {
        "POST" => Answer::new(200, refusal),
        _ => listing(&["t/"], None),
    });
    let store = mock.router(&[]);
    let dir = Path::new("s3a://b/t");
    for error in [store.remove_if_empty(dir).unwrap_err(), store.remove(dir).unwrap_err()] {
        assert!(error.to_string().contains("refused to delete t/: AccessDenied"), "{error}");
    }
}
