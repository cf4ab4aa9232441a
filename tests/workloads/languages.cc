// Fills maps in several threads, and throws now and then.
#include <map>
#include <stdexcept>
#include <string>
#include <thread>

static void fill() {
    std::map<std::string, int> map;

    for (int i = 0; i < 500000; i++)
        try {
            map[std::to_string(i * 7919L % 50000)] = i;
            if (i % 50 == 0)
                throw std::runtime_error("now and then");
        } catch (const std::exception &) {
            map.erase(map.begin());
        }
}

int main() {
    std::jthread a(fill), b(fill), c(fill);
}
