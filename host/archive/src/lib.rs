//! Object stores and the yt-s3-v2 archive format.
