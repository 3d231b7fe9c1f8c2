import java.io.ByteArrayInputStream;
import java.io.FileOutputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.net.ssl.TrustManagerFactory;
import javax.net.ssl.X509TrustManager;

/** Writes a store with the JDK's own certificates and those in PEM files: STORE [PEM ...]. */
public class TrustStore {
    private static final Pattern PEM =
        Pattern.compile("-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----");

    public static void main(String[] arguments) throws Exception {
        KeyStore store = KeyStore.getInstance("JKS");
        store.load(null, null);
        TrustManagerFactory defaults = TrustManagerFactory.getInstance("PKIX");
        defaults.init((KeyStore) null);
        X509TrustManager manager = (X509TrustManager) defaults.getTrustManagers()[0];
        for (Certificate certificate : manager.getAcceptedIssuers()) {
            store.setCertificateEntry("entry" + store.size(), certificate);
        }
        for (int index = 1; index < arguments.length; index++) {
            if (Files.isRegularFile(Paths.get(arguments[index]))) {
                addAll(new String(Files.readAllBytes(Paths.get(arguments[index])), "UTF-8"), store);
            }
        }
        try (OutputStream output = new FileOutputStream(arguments[0])) {
            store.store(output, "changeit".toCharArray());
        }
    }

    private static void addAll(String text, KeyStore store) throws Exception {
        CertificateFactory factory = CertificateFactory.getInstance("X.509");
        for (Matcher block = PEM.matcher(text); block.find(); ) {
            try {
                byte[] data = block.group().getBytes("UTF-8");
                Certificate read = factory.generateCertificate(new ByteArrayInputStream(data));
                store.setCertificateEntry("entry" + store.size(), read);
            } catch (CertificateException unreadable) {
                // An old JDK cannot read every kind of key, and can do without those.
            }
        }
    }
}
