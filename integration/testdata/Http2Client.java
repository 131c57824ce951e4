// A client on Java's HttpClient. It sends one request, waits for its input to end, and
// then sends many at once on the same connection. Each prints "served" or "lost: why".
//
//   java Http2Client.java URL REQUESTS

import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.security.cert.X509Certificate;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManager;
import javax.net.ssl.X509TrustManager;

public class Http2Client {
  public static void main(String[] args) throws Exception {
    // The server makes its own certificate.
    System.setProperty("jdk.internal.httpclient.disableHostnameVerification", "true");
    SSLContext tls = SSLContext.getInstance("TLS");
    tls.init(null, new TrustManager[] {new TrustAll()}, null);
    HttpClient client = HttpClient.newBuilder().sslContext(tls).build();

    send(client, args[0], 0).join();
    System.in.readAllBytes();
    // The lengths differ, so that the first response finds the others in flight.
    IntStream.range(0, Integer.parseInt(args[1]))
        .mapToObj(i -> send(client, args[0], 300 + 50 * i))
        .toList()
        .forEach(CompletableFuture::join);
  }

  static CompletableFuture<Void> send(HttpClient client, String url, int ms) {
    HttpRequest request =
        HttpRequest.newBuilder(URI.create(url + "/work?ms=" + ms))
            .POST(HttpRequest.BodyPublishers.ofString("x"))
            .build();
    return client
        .sendAsync(request, HttpResponse.BodyHandlers.ofString())
        .thenApply(r -> r.version() + " " + r.body())
        .exceptionally(Throwable::toString)
        .thenAccept(got -> System.out.println(got.equals("HTTP_2 ok") ? "served" : "lost: " + got));
  }

  static class TrustAll implements X509TrustManager {
    public void checkClientTrusted(X509Certificate[] chain, String kind) {}

    public void checkServerTrusted(X509Certificate[] chain, String kind) {}

    public X509Certificate[] getAcceptedIssuers() {
      return new X509Certificate[0];
    }
  }
}
